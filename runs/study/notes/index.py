"""BM25 search on an inverted index in ordinary tables, so every process sees the same notes."""

import math
from collections.abc import Collection

from django.db.models import Case, Count, F, QuerySet, Sum, When

from runs.study.models import Note, Passage, Posting
from runs.study.notes.terms import terms

MAX_QUERY_TERMS = 32
MAX_POSTINGS = 20_000  # read to find candidates; commoner terms only reorder those
CANDIDATES = 100
RELEVANT = 0.4  # of the best score; a weaker match is noise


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
