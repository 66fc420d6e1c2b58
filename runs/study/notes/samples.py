"""The notes that every site starts with."""

from pathlib import Path

from django.db import connection, transaction

from runs.study.models import Note
from runs.study.notes.files import read_note
from runs.study.notes.shelf import save_note

FOLDER = Path(__file__).parent.parent / "samples"


@transaction.atomic
def add_samples() -> None:
    if Note._meta.db_table not in connection.introspection.table_names():
        return  # only another app was migrated
    present = set(Note.objects.filter(owner=None).values_list("title", flat=True))
    for path in sorted(FOLDER.glob("*/*.md")):
        with path.open("rb") as file:
            note = read_note(path.name, file)
        if note.title not in present:
            note.audience = path.parent.name
            save_note(note)
