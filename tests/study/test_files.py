import io

import pytest

from runs.study.models import Note
from runs.study.notes.files import MAX_LENGTH, Unreadable, read_note, write_note
from runs.study.notes.sections import PASSAGE_LENGTH, sections

TEXT = "---\ntitle: Bread\ntopic: 烘焙\ntags: [a, b]\n---\n\n## Starter\n\nFeed it.\n"


def read(content, name="file.md", topic=""):
    data = content.encode() if isinstance(content, str) else content
    note = read_note(name, io.BytesIO(data), topic)
    return note.title, note.topic, note.body


@pytest.mark.parametrize(
    "saved",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "\n\n" + TEXT.rstrip(),
        TEXT.replace("title: Bread", 'Title: "Bread"'),
        TEXT.replace("---\n", "--- \n"),
        TEXT.replace("## Starter", "# Bread\n\n## Starter"),
    ],
)
def test_a_file_reads_the_same_however_its_editor_saved_it(saved):
    assert read(saved) == ("Bread", "烘焙", "## Starter\n\nFeed it.")


def test_without_front_matter_the_title_is_the_first_heading_or_the_file_name():
    assert read("# Rye\n\nDense.", topic="Baking") == ("Rye", "Baking", "Dense.")
    assert read("Rye\n===\nDense.") == ("Rye", "Rye", "Dense.")
    assert read("Dense.", name="My rye.TXT") == ("My rye", "My rye", "Dense.")


def test_a_title_that_looks_like_a_number_or_holds_escapes_stays_storable_text():
    assert read('---\ntitle: 1.10\ntopic: "a\\0b\\ud800"\n---\nx')[:2] == ("1.10", "ab")


def test_a_paragraph_between_two_rules_is_kept():
    assert read("---\nJust a thought\n---\nMore")[2] == "---\nJust a thought\n---\nMore"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.pdf", b"%PDF", "Only .md"),
        ("a.txt", "笔记".encode("gbk"), "not UTF-8"),
        ("a.txt", "notes".encode("utf-16"), "not UTF-8"),
        ("a.txt", "notes".encode("utf-16-le"), "save the file as UTF-8"),
        ("a.txt", b"one\r\ntw\0o", "Line 2 has a NUL"),
        ("a.md", b"---\ntitle: a\n---\n \n", "no text"),
        ("a.md", b"---\ntopic: a\ntitle: b: c\n---\nx", "YAML, at line 3"),
        ("a.md", b"---\na: " + b"[" * 600 + b"\n---\nx", "YAML"),
        ("a.md", b"---\n" + b"a: b\n" * 3000 + b"---\nx", "front matter has more than"),
        ("a.md", b"x" * (MAX_LENGTH + 1), "more than 200,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_refused_with_its_cause(name, content, cause):
    with pytest.raises(Unreadable, match=cause):
        read(content, name)


def test_an_exported_note_reads_back_unchanged():
    note = Note(title='TCP: "the" #1', topic="网络", body="# Overview\n\n---\ntext")
    assert read(write_note(note)) == (note.title, note.topic, note.body)


def test_headings_start_passages_except_inside_code():
    found = sections("Intro\n\n## A ##\n```sh\n# comment\n\nls\n```\n\nC#\n---\ntext\n#\xa0F#\nx")
    assert [(section.heading, section.text) for section in found] == [
        ("", "Intro"),
        ("A", "```sh\n# comment\n\nls\n```"),
        ("C#", "text"),
        ("F#", "x"),
    ]


@pytest.mark.parametrize("between", ["\n\n", "\n"])
def test_a_long_section_is_cut_between_paragraphs_and_loses_nothing(between):
    text = between.join(f"Paragraph {number}. " * 10 for number in range(40))
    found = sections(f"# Long\n{text}")
    assert max(len(section.text) for section in found) <= PASSAGE_LENGTH + len(between)
    assert between.join(section.text for section in found) == text
    assert [section.continues for section in found[:2]] == [False, True]
