"""BM25 search on an inverted index in ordinary tables, so every process sees the same notes."""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import Case, Count, F, QuerySet, Sum, When

from runs.study.models import Note, Passage, Posting
from runs.study.notes.sections import sections
from runs.study.notes.terms import characters, terms

# BM25's usual constants. A fixed typical length lets weights be computed once, when saving.
SATURATION = 1.2
LENGTH_EFFECT = 0.75
TYPICAL_LENGTH = 60

MAX_QUERY_TERMS = 32
MAX_POSTINGS = 20_000  # read to find candidates; commoner terms only reorder those
CANDIDATES = 100
RELEVANT = 0.4  # of the best score; a weaker match is noise

# On SQLite every run waits while a transaction lasts, so a huge note is indexed in several.
BATCH = 5000
PAUSE_SECONDS = 0.025  # SQLite has no queue: a waiting writer must find the lock free


class _Entry(NamedTuple):
    term: str
    position: int  # of its passage in the note
    weight: float


def save_indexed(note: Note) -> None:
    """Save the note, and replace its passages and postings."""
    passages = _passages(note)
    entries = sorted(  # in the index's order, so that each of its pages is written once
        _Entry(term, position, weight)
        for position, passage in enumerate(passages)
        for term, weight in _weights(note, passage).items()
    )
    note.passage_count = sum(1 for passage in passages if passage.text)
    with transaction.atomic():
        note.save()
        note.passages.all().delete()
        Passage.objects.bulk_create(passages)
        _post(entries[:BATCH], passages, note.audience)
    for start in range(BATCH, len(entries), BATCH):
        time.sleep(PAUSE_SECONDS)
        with transaction.atomic():
            stored = Note.objects.select_for_update().only("audience").filter(pk=note.pk).first()
            if stored is None or not stored.passages.filter(pk=passages[0].pk).exists():
                return  # deleted, or saved again, meanwhile
            _post(entries[start : start + BATCH], passages, stored.audience)


def _post(entries: list[_Entry], passages: list[Passage], audience: str) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(  # a model instance per posting would cost most of a save
            "INSERT INTO study_posting (term, audience, passage_id, weight)"
            " VALUES (%s, %s, %s, %s)",
            [(term, audience, passages[position].pk, weight) for term, position, weight in entries],
        )


def _passages(note: Note) -> list[Passage]:
    passages = []
    seen: Counter[str] = Counter()
    for section in sections(note.body):
        content = f"{section.heading}\n{section.text}"
        seen[content] += 1
        digest = hashlib.sha256(f"{seen[content]} {content}".encode()).hexdigest()
        passages.append(Passage(note=note, anchor=f"p-{digest[:10]}", **vars(section)))
    return passages


def _weights(note: Note, passage: Passage) -> dict[str, float]:
    if not passage.text:
        return {}
    body = terms(passage.text)
    heading = terms(passage.heading)
    counts = Counter(body + heading * 3 + terms(f"{note.title} {note.topic}"))
    counts.update(characters(f"{passage.heading} {passage.text}"))
    damping = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * len(body) / TYPICAL_LENGTH)
    return {term: count * (SATURATION + 1) / (count + damping) for term, count in counts.items()}


def rarities(wanted: Collection[str], audiences: list[str]) -> dict[str, float]:
    """The inverse document frequency of each term that these audiences' notes contain."""
    return _rarities(_frequencies(wanted, audiences), audiences)


def _frequencies(wanted: Collection[str], audiences: list[str]) -> dict[str, int]:
    postings = Posting.objects.filter(term__in=wanted, audience__in=audiences)
    return dict(postings.values_list("term").annotate(count=Count("*")))


def _rarities(frequencies: dict[str, int], audiences: list[str]) -> dict[str, float]:
    notes = Note.objects.filter(audience__in=audiences)
    total = notes.aggregate(total=Sum("passage_count", default=0))["total"]
    return {term: math.log((total + 1) / (count + 0.5)) for term, count in frequencies.items()}


def search(query: str, audiences: list[str], limit: int) -> list[Passage]:
    """The passages that match best, best first."""
    frequencies = _frequencies(list(dict.fromkeys(terms(query)))[:MAX_QUERY_TERMS], audiences)
    if not frequencies:
        return []
    rarity = _rarities(frequencies, audiences)
    postings = Posting.objects.filter(audience__in=audiences)
    rarest = {term: rarity[term] for term in _within_budget(frequencies)}
    scores = _best(postings, rarest, CANDIDATES)
    if len(rarest) < len(rarity):
        scores = _best(postings.filter(passage__in=scores), rarity, limit)
    floor = RELEVANT * max(scores.values(), default=0)
    ranked = [number for number, score in scores.items() if score >= floor][:limit]
    passages = Passage.objects.select_related("note").defer("note__body").in_bulk(ranked)
    return [passages[number] for number in ranked if number in passages]


def _within_budget(frequencies: dict[str, int]) -> list[str]:
    chosen: list[str] = []
    postings = 0
    for term in sorted(frequencies, key=frequencies.__getitem__):
        postings += frequencies[term]
        if chosen and postings > MAX_POSTINGS:
            break
        chosen.append(term)
    return chosen


def _best(postings: QuerySet[Posting], rarity: dict[str, float], limit: int) -> dict[int, float]:
    factor = Case(*(When(term=term, then=value) for term, value in rarity.items()))
    scored = (
        postings.filter(term__in=rarity)
        .values_list("passage")
        .annotate(score=Sum(F("weight") * factor))
    )
    return dict(scored.order_by("-score", "passage_id")[:limit])
