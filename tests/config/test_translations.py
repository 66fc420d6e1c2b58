"""The Chinese catalogues are complete, sound and compiled. `make messages` refreshes them."""

import gettext
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CATALOGUE = "zh_Hans/LC_MESSAGES/django"


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def extract(sources, folder):
    """Run makemessages on a copy, and return a catalogue of every string that it finds."""
    skipped = shutil.ignore_patterns("study", "locale", "__pycache__")
    for source in sources:
        shutil.copytree(ROOT / source, folder / source, ignore=skipped)
    (folder / "locale").mkdir()
    script = "from django.core.management import execute_from_command_line as main; main()"
    bare = f"from django.conf import settings; settings.configure(); {script}"
    run(sys.executable, "-c", bare, "makemessages", "--locale", "zh_Hans", cwd=folder)
    return folder / f"locale/{CATALOGUE}.po"


def translations(compiled):
    with compiled.open("rb") as file:
        return gettext.GNUTranslations(file)._catalog


@pytest.mark.parametrize(
    ("locale", "sources"),
    [
        ("config/locale", ["config", "runs", "approvals", "templates"]),
        ("runs/study/locale", ["runs/study"]),
    ],
)
def test_every_string_is_translated_and_compiled(locale, sources, tmp_path):
    written = ROOT / locale / f"{CATALOGUE}.po"
    compiled = tmp_path / "fresh.mo"
    # msgcmp fails on a string that is missing, untranslated or fuzzy.
    run("msgcmp", "--no-fuzzy-matching", written, extract(sources, tmp_path))
    run("msgfmt", "--check", "--output-file", compiled, written)
    assert translations(written.with_suffix(".mo")) == translations(compiled)
