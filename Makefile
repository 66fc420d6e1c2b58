PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile

.PHONY: run test lint check-wheel messages packages constraints

run: .venv/installed
	$(BIN)/python manage.py serve

test: packages lint tests/clients/node_modules
	$(PYTEST)
	TEST_DATABASE=postgresql $(PYTEST)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	DJANGO_SETTINGS_MODULE=tests.settings $(BIN)/python manage.py makemigrations --check --dry-run

check-wheel: .venv/installed
	$(BIN)/python tests/check_wheel.py

# Extracts new strings and compiles the catalogues. Translate what is new, then run it again.
MESSAGES := makemessages --locale zh_Hans --no-location --no-obsolete
messages: .venv/installed
	$(BIN)/python manage.py $(MESSAGES) --ignore runs/study --ignore .venv --ignore tests
	cd runs/study && ../../$(BIN)/python ../../manage.py $(MESSAGES)
	$(BIN)/python manage.py compilemessages --ignore .venv

packages:
	.ci/packages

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
