from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django import template
from django.contrib.auth.models import User

from runs.study import scoring
from runs.study.models import Filing
from runs.study.notes import sections, shelf

LISTED_TOPICS = 12

register = template.Library()
register.filter("snippet", sections.snippet)


@dataclass
class Topic:
    name: str
    notes: int
    conversations: list[Any]


@register.simple_tag
def study_topics(user: User, conversations: Iterable[Any]) -> list[Topic]:
    """The topics talked about most recently, then those with the most notes."""
    by_id = {conversation.id: conversation for conversation in conversations}
    filings = Filing.objects.in_bulk(by_id)
    filed = defaultdict(list)
    for conversation_id, conversation in by_id.items():
        if filing := filings.get(conversation_id):
            filed[filing.topic].append(conversation)
    counts = shelf.topics(user, shelf.language_of())
    names = dict.fromkeys([*filed, *sorted(counts, key=lambda name: -counts[name])])
    return [Topic(name, counts.get(name, 0), filed[name]) for name in names][:LISTED_TOPICS]


@register.simple_tag
def scoring_rule() -> str:
    return str(scoring.RULE)
