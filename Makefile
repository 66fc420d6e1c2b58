PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint tests constraints

run: .venv/installed
	$(BIN)/python manage.py serve

test: lint tests

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

# DATABASE=postgresql runs the same suite on a PostgreSQL that it starts itself.
tests: .venv/installed-dev tests/clients/node_modules
	TEST_DATABASE=$(DATABASE) $(BIN)/pytest --numprocesses 3 --dist loadfile

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

tests/clients/node_modules: tests/clients/package.json
	npm install --prefix tests/clients --no-package-lock --no-audit --no-fund
	touch $@

# Pins what is installed. To upgrade: empty constraints.txt, remove .venv, and run this.
constraints: .venv/installed-dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt
