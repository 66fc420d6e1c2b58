"""The word-count rule: an answer scores the share of a passage's key terms that it mentions."""

import re
from collections import Counter

from django.utils.translation import gettext_lazy as _

from runs.study.models import Passage
from runs.study.notes import index
from runs.study.notes.terms import characters, stem, terms, words

RULE = _(
    "A score is the share of the passage's key terms that your answers mention. Key terms are its "
    "bold words or, if it has fewer than two, its most distinctive ones. The rule counts words: "
    "it does not understand them, so it misses synonyms and mistakes."
)
MAX_BOLD_TERMS = 8
DISTINCTIVE_TERMS = 5

# A pair with one of these usually straddles two words, and would be no term to ask for.
_CHINESE_GRAMMAR = re.compile("[是在和与或并把被也都就这那]")
_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*")


def key_terms(passage: Passage, audiences: list[str]) -> list[str]:
    """What a good answer mentions. The heading is the question, so its words do not count."""
    title = str(passage)
    bold = [term for term in _BOLD.findall(passage.text) if terms(term)]
    marked = [term for term in dict.fromkeys(bold) if not mentions(title, term)]
    if len(marked) >= 2:
        return marked[:MAX_BOLD_TERMS]
    return _distinctive(passage.text, title, audiences)


def _distinctive(text: str, title: str, audiences: list[str]) -> list[str]:
    given = set(terms(title))
    found = words(_CHINESE_GRAMMAR.sub(" ", text))
    candidates = [word for word in found if len(word) > 1 and stem(word) not in given]
    spelling = {stem(word): word for word in reversed(candidates)}
    counts = dict(Counter(map(stem, candidates)).most_common(100))
    rarity = index.rarities(counts, audiences)
    chosen: list[str] = []
    for term in sorted(counts, key=lambda term: -counts[term] * rarity.get(term, 0)):
        # Pairs of Chinese characters overlap, and two that do are halves of one word.
        if not set(characters(term)) & set(characters("".join(chosen))):
            chosen.append(spelling[term])
    return chosen[:DISTINCTIVE_TERMS]


def mentions(text: str, term: str) -> bool:
    return set(terms(term)) <= {*terms(text), *characters(text)}


def newly_mentioned(wanted: list[str], question: str, answer: str) -> list[str]:
    """A term that the question gives away earns nothing."""
    return [term for term in wanted if mentions(answer, term) and not mentions(question, term)]
