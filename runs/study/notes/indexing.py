"""Keeping the search index in step with a note.

On SQLite every run waits while a transaction lasts, so the index changes in short steps, and only
for the passages that changed.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from django.db import connection, transaction
from django.db.models import QuerySet

from runs.study.models import Note, Passage, Posting
from runs.study.notes.sections import Section, sections
from runs.study.notes.terms import characters, terms

# BM25's usual constants. A fixed typical length lets weights be computed once, when saving.
SATURATION = 1.2
LENGTH_EFFECT = 0.75
TYPICAL_LENGTH = 60

POSTINGS_PER_STEP = 4000
PASSAGES_PER_STEP = 500
PAUSE_SECONDS = 0.025  # SQLite has no queue: a waiting writer must find the lock free

T = TypeVar("T")


class _Superseded(Exception):
    """The note was saved again, or deleted, between two steps."""


def save_indexed(note: Note) -> None:
    wanted = {section.anchor: section for section in sections(note.body) if section.text}
    note.passage_count = len(wanted)
    note.is_indexed = False
    with transaction.atomic():
        before = Note.objects.select_for_update().filter(pk=note.pk).first()
        note.save()
        if before and before.audience != note.audience:
            follow_audience(note)
    stored = dict(note.passages.values_list("anchor", "pk"))
    kept = stored.keys() & wanted.keys() if _can_keep_passages(before, note) else set()
    with suppress(_Superseded):
        _remove(note, [number for anchor, number in stored.items() if anchor not in kept])
        _add(note, [section for anchor, section in wanted.items() if anchor not in kept])
        note.is_indexed = bool(_as_saved(note).update(is_indexed=True))


def follow_audience(note: Note) -> None:
    # A filter across the relation would join the postings to themselves.
    Posting.objects.filter(passage__in=note.passages.all()).update(audience=note.audience)


def _can_keep_passages(before: Note | None, note: Note) -> bool:
    """Each is indexed under the note's title and topic too."""
    if before is None or not before.is_indexed:
        return False
    return (before.title, before.topic) == (note.title, note.topic)


def _remove(note: Note, passage_ids: list[int]) -> None:
    posting_ids: list[int] = []
    for batch in _batches(passage_ids, PASSAGES_PER_STEP):
        posting_ids += Posting.objects.filter(passage__in=batch).values_list("pk", flat=True)
    for batch in _batches(sorted(posting_ids), POSTINGS_PER_STEP):  # in the order of their writing
        with _step(note):
            Posting.objects.filter(pk__in=batch).delete()
    for batch in _batches(passage_ids, PASSAGES_PER_STEP):
        with _step(note):
            Passage.objects.filter(pk__in=batch).only("pk").delete()


def _add(note: Note, added: list[Section]) -> None:
    passages = [
        Passage(note=note, anchor=section.anchor, heading=section.heading, text=section.text)
        for section in added
    ]
    for unsaved in _batches(passages, PASSAGES_PER_STEP):
        with _step(note):
            Passage.objects.bulk_create(unsaved)
    postings = sorted(  # in the index's order, so that each of its pages is written once
        (term, passage.pk, weight)
        for passage in passages
        for term, weight in _weights(note, passage).items()
    )
    for batch in _batches(postings, POSTINGS_PER_STEP):
        with _step(note) as audience, connection.cursor() as cursor:
            cursor.executemany(  # a model instance per posting would cost most of a save
                "INSERT INTO study_posting (audience, term, passage_id, weight)"
                " VALUES (%s, %s, %s, %s)",
                [(audience, *posting) for posting in batch],
            )


def _weights(note: Note, passage: Passage) -> dict[str, float]:
    body = terms(passage.text)
    heading = terms(passage.heading)
    counts = Counter(body + heading * 3 + terms(f"{note.title} {note.topic}"))
    counts.update(characters(f"{passage.heading} {passage.text}"))
    damping = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * len(body) / TYPICAL_LENGTH)
    return {term: count * (SATURATION + 1) / (count + damping) for term, count in counts.items()}


def _batches(rows: list[T], size: int) -> Iterator[list[T]]:
    for start in range(0, len(rows), size):
        if start:
            time.sleep(PAUSE_SECONDS)
        yield rows[start : start + size]


@contextmanager
def _step(note: Note) -> Iterator[str]:
    """A transaction that holds the note, and gives its audience: it may be published meanwhile."""
    with transaction.atomic():
        audience = _as_saved(note).select_for_update().values_list("audience", flat=True).first()
        if audience is None:
            raise _Superseded
        yield audience


def _as_saved(note: Note) -> QuerySet[Note]:
    return Note.objects.filter(pk=note.pk, updated_at=note.updated_at)
