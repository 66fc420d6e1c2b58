"""Cutting a note's Markdown into passages, at headings and between paragraphs."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from django.utils.text import Truncator

from runs.study.models import TITLE_LENGTH

PASSAGE_LENGTH = 1200  # a longer section is cut between paragraphs, or else between lines
SNIPPET_LENGTH = 160

_HEADING = re.compile(r" {0,3}#{1,6}\s+(\S.*)")
_CLOSING = re.compile(r"\s#+\s*$")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")


@dataclass
class Section:
    heading: str
    text: str
    continues: bool = False  # the section before it has the same heading
    anchor: str = ""  # made from its text, so that a citation outlives edits elsewhere in the note


@dataclass
class _Heading:
    text: str


def sections(markdown: str) -> list[Section]:
    found = [Section("", "")]
    for block in _blocks(markdown):
        last = found[-1]
        if isinstance(block, _Heading):
            found.append(Section(_CLOSING.sub("", block.text[:TITLE_LENGTH]).strip(), ""))
        elif last.text and _must_cut(len(last.text), block):
            found.append(Section(last.heading, block, continues=True))
        else:
            last.text = f"{last.text}\n\n{block}" if last.text else block
    seen: Counter[str] = Counter()
    for section in found:
        content = f"{section.heading}\n{section.text}"
        seen[content] += 1
        digest = hashlib.sha256(f"{seen[content]} {content}".encode()).hexdigest()
        section.anchor = f"p-{digest[:10]}"
    return [section for section in found if section.heading or section.text]


def _must_cut(length: int, addition: str) -> bool:
    """Indented lines and the rows of a table belong to what comes before them."""
    return length + len(addition) > PASSAGE_LENGTH and not addition.startswith((" ", "\t", "|"))


def snippet(markdown: str) -> str:
    """The start of a passage, on one line and without emphasis marks."""
    plain = re.sub(r"[*`]", "", markdown[: 2 * SNIPPET_LENGTH])
    return Truncator(" ".join(plain.split())).chars(SNIPPET_LENGTH)


def _blocks(markdown: str) -> Iterator[str | _Heading]:
    """Headings, and the runs of lines between blank lines. A code fence is never cut."""
    lines: list[str] = []
    length = 0
    fence = ""
    for line in [*markdown.split("\n"), ""]:
        if fence:
            lines.append(line)
            if line.strip().startswith(fence) and not line.strip().strip(fence[0]):
                fence = ""
        elif len(lines) == 1 and _UNDERLINE.fullmatch(line):
            yield _Heading(lines.pop())
        elif (heading := _HEADING.match(line)) or not line.strip():
            if lines:
                yield "\n".join(lines)
                lines = []
            if heading:
                yield _Heading(heading[1])
        else:
            if lines and _must_cut(length, line):  # plain text often has no blank lines
                yield "\n".join(lines)
                lines = []
            length = (length if lines else 0) + len(line) + 1
            lines.append(line)
            fence = opening[1] if (opening := _FENCE.match(line)) else ""
    if lines:
        yield "\n".join(lines)
