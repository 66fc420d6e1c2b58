"""A note as a Markdown file: reading what editors save, and writing it back."""

import io
import re
from pathlib import PurePath
from typing import IO

import yaml
from django.utils.translation import gettext as _

from runs.study.models import TITLE_LENGTH, TOPIC_LENGTH, Note

SUFFIXES = (".md", ".markdown", ".txt")
MAX_LENGTH = 200_000  # characters in a note
MAX_FRONT_MATTER = 10_000

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^[\w-]+[ \t]*:", re.MULTILINE)
_TITLE = re.compile(r"#[^\S\n]+(\S.*)|(\S.*)\n={3,}[ \t]*$", re.MULTILINE)


class Unreadable(Exception):
    """Its text says why, in words for the member."""


def read_note(name: str, file: IO[bytes], topic: str = "") -> Note:
    """An unsaved note. `topic` is used if the front matter names none."""
    path = PurePath(name)
    if path.suffix.lower() not in SUFFIXES:
        raise Unreadable(_("Only .md, .markdown and .txt files can be read."))
    fields, body = _split_front_matter(_read_text(file).strip())
    title = fields.get("title", "")
    if heading := _TITLE.match(body):
        first = (heading[1] or heading[2]).strip()
        if title in ("", first):
            title, body = first, body[heading.end() :].strip()
    if not body:
        raise Unreadable(_("It has no text."))
    title = title or path.stem
    topic = fields.get("topic") or topic or title
    return Note(title=title[:TITLE_LENGTH], topic=topic[:TOPIC_LENGTH].strip(), body=body)


def _read_text(file: IO[bytes]) -> str:
    try:
        text = io.TextIOWrapper(file, encoding="utf-8-sig").read(MAX_LENGTH + 1)
    except UnicodeDecodeError:
        raise Unreadable(
            _("It is not UTF-8 text. Save it as UTF-8 in your editor and upload it again.")
        ) from None
    if "\0" in text:
        raise Unreadable(
            _("Line %(line)d has a NUL character. Remove it, or save the file as UTF-8 text.")
            % {"line": text.count("\n", 0, text.index("\0")) + 1}
        )
    if len(text) > MAX_LENGTH:
        raise Unreadable(
            _("It has more than %(limit)s characters. Split it into several files.")
            % {"limit": f"{MAX_LENGTH:,}"}
        )
    return text


def _split_front_matter(text: str) -> tuple[dict[str, str], str]:
    match = _FRONT_MATTER.match(text)
    if not match or (match[1].strip() and not _FIELD.search(match[1])):
        return {}, text  # at most a paragraph between two rules
    if len(match[1]) > MAX_FRONT_MATTER:
        raise Unreadable(
            _("Its front matter has more than %(limit)s characters.")
            % {"limit": f"{MAX_FRONT_MATTER:,}"}
        )
    try:
        fields = yaml.load(match[1], yaml.BaseLoader) or {}  # builds only strings, lists and dicts
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Unreadable(
            _("Its front matter is not valid YAML, at line %(line)d. Try quoting the value.")
            % {"line": mark.line + 2 if mark else 2}
        ) from None
    if not isinstance(fields, dict):
        return {}, text
    texts = {
        name.lower(): " ".join("".join(filter(_is_storable, value)).split())
        for name, value in fields.items()
        if isinstance(value, str)
    }
    return texts, text[match.end() :].strip()


def _is_storable(character: str) -> bool:
    """YAML's escapes can spell NUL and lone surrogates, which a database refuses."""
    return character != "\0" and not "\ud800" <= character <= "\udfff"


def write_note(note: Note) -> str:
    fields = {"title": note.title, "topic": note.topic}
    return f"---\n{yaml.safe_dump(fields, allow_unicode=True)}---\n\n{note.body}\n"
