"""Writes a conversation as Markdown."""

import json
import re
from collections.abc import Iterator

from django.urls import reverse
from django.utils.encoding import iri_to_uri
from django.utils.translation import gettext as _

from runs.live.blocks import split
from runs.log.parts import Part, RunState
from runs.log.read import read_states
from runs.models import Conversation, Status
from runs.templatetags.transcript import is_web_address

RUNS_AT_A_TIME = 200


def markdown_of(conversation: Conversation, origin: str) -> Iterator[str]:
    """Its paragraphs. `origin` completes links into this site."""
    yield f"# {_plain(conversation.title)}"
    runs = list(conversation.runs.only("conversation", "last_seq").order_by("number"))
    for start in range(0, len(runs), RUNS_AT_A_TIME):
        for state in read_states(runs[start : start + RUNS_AT_A_TIME]).values():
            yield from _turn(state, origin)


def _turn(state: RunState, origin: str) -> Iterator[str]:
    if state.regenerates:
        yield "## " + _("Answered again")
    else:
        yield from ("## " + _("You"), _closed(state.prompt), f"## {_plain(state.agent)}")
    yield from filter(None, (_part(part, origin) for part in state.parts.values()))
    if state.status != Status.COMPLETED:
        yield f"*{state.status.label}*"


def _part(part: Part, origin: str) -> str:
    if part.type == "message":
        return "" if part.status == "interrupted" else _closed(part.text)
    if part.type == "tool":
        return f"> {_plain(part.summary or part.name)} ({part.status})"
    if part.type == "approval":
        return f"> {_plain(part.plan.preview.action)} ({part.status}, `{part.plan_hash}`)"
    if part.type == "question":
        return f"**{_plain(part.text)}**\n\n{_closed(part.answer or '')}".rstrip()
    if part.type == "source":
        return f"- {_link(part.title, part.url, origin)}"
    if part.type == "artifact":
        return f"- {_link(part.name, reverse('artifact', args=[part.id]), origin)}"
    if part.type == "data":
        return f"```json\n{json.dumps({part.name: part.value}, ensure_ascii=False, indent=2)}\n```"
    return ""


def _closed(text: str) -> str:
    """A code fence that was left open would swallow the rest of the file."""
    fence = split(text).fence
    return f"{text}\n{fence.marker}" if fence and not fence.is_nested else text


def _link(title: str, url: str, origin: str) -> str:
    if not is_web_address(url):
        return _plain(title)
    address = iri_to_uri(origin + url if url.startswith("/") else url)
    return f"[{_plain(title)}](<{address}>)"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>]", r"\\\g<0>", " ".join(text.split()))
