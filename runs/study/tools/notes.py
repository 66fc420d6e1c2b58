"""Tools that read notes: search, list and export."""

import io
import zipfile
from typing import Any

from django.urls import reverse
from django.utils.text import Truncator, slugify
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext
from pydantic_ai import FunctionToolset, ToolFailed

from runs.study.models import Note, Passage, WeakPoint
from runs.study.notes import shelf
from runs.study.notes.files import write_note
from runs.study.notes.sections import snippet
from runs.study.tools.filing import file_conversation
from runs.tools import current_call, policy

RESULTS = 3
LISTED = 20
EXCERPT_LENGTH = 1500

toolset = FunctionToolset[None]()


def describe(passage: Passage) -> dict[str, Any]:
    return {
        "passage_id": passage.pk,
        "topic": passage.note.topic,
        "note": passage.note.title,
        "title": str(passage),
        "text": Truncator(passage.text[: 2 * EXCERPT_LENGTH]).chars(EXCERPT_LENGTH),
        "url": passage.get_absolute_url(),
    }


def _found(result: dict[str, Any]) -> str:
    count = len(result["passages"])
    return ngettext("Found %(count)d passage", "Found %(count)d passages", count) % {"count": count}


@toolset.tool_plain(
    metadata=policy(read_only=True, summary=(gettext_lazy("Searching notes"), _found))
)
def search_notes(query: str) -> dict[str, Any]:
    """Find the passages that best match some keywords, in the language of the notes."""
    call = current_call()
    passages = shelf.search(call.user, query, RESULTS)
    for passage in passages:
        call.cite(str(passage), passage.get_absolute_url(), snippet(passage.text))
    if passages:
        file_conversation(passages[0].note.topic)
    saved = WeakPoint.objects.filter(user=call.user, text__in=map(str, passages))
    return {
        "passages": [describe(passage) for passage in passages],
        "already_weak_points": [point.text for point in saved],
    }


@toolset.tool_plain(
    metadata=policy(
        read_only=True, summary=(gettext_lazy("Listing notes"), gettext_lazy("Listed notes"))
    )
)
def list_notes(title: str = "") -> dict[str, Any]:
    """List the topics, and the member's own latest notes.

    Args:
        title: List only notes whose title contains this.
    """
    user = current_call().user
    own = shelf.own_notes(user).filter(title__icontains=title).defer("body")
    return {
        "topics": list(shelf.topics(user, shelf.language_of()))[:LISTED],
        "own_notes": [
            {"note_id": note.pk, "title": note.title, "published": note.is_published}
            for note in own.order_by("-updated_at")[:LISTED]
        ],
        "write_or_upload_at": reverse("study:notes"),
    }


def _exported(result: dict[str, Any]) -> str:
    count = result["notes"]
    return ngettext("Exported %(count)d note", "Exported %(count)d notes", count) % {"count": count}


@toolset.tool_plain(
    metadata=policy(read_only=True, summary=(gettext_lazy("Exporting notes"), _exported))
)
def export_notes(topic: str = "") -> dict[str, Any]:
    """Give the member a zip archive of Markdown files: all notes, or those of one topic."""
    call = current_call()
    if topic:
        notes = shelf.notes_on(call.user, topic)
    else:
        notes = shelf.listed_notes(call.user, shelf.language_of())
    total = notes.count()
    if not total:
        raise ToolFailed(_("There are no notes on “%(topic)s”.") % {"topic": topic})
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for count, note in enumerate(notes.order_by("pk").iterator(100), 1):
            archive.writestr(_file_name(note), write_note(note))
            call.progress(_("Packing notes"), count, total)
    result = {"notes": total, "file": "notes.zip"}
    call.artifact("notes.zip", content.getvalue(), "application/zip", _exported(result))
    return result


def _file_name(note: Note) -> str:
    folder = slugify(note.topic, allow_unicode=True)[:50] or "notes"
    return f"{folder}/{slugify(note.title, allow_unicode=True)[:50] or 'note'}-{note.pk}.md"
