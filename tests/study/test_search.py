from unittest.mock import Mock

import pytest
from django.db import connection

from runs.study.models import Note, Posting
from runs.study.notes import index, indexing, shelf
from runs.study.notes.samples import add_samples
from tests.support.study import SSE_QUESTION, write_note

pytestmark = pytest.mark.django_db


def found(user, query):
    return [str(passage) for passage in shelf.search(user, query, 3)]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("sse vs websocket", SSE_QUESTION),
        ("duplicated events", "How do you handle events that arrive twice or out of order?"),
        ("ＪＩＴＴＥＲ", "Why should retries wait longer each time?"),
        ("may I review my own requests", "Why can't you review your own request?"),
        ("SSE和WebSocket的区别", "SSE 和 WebSocket 有什么区别？"),
        ("幂等是什么意思", "怎样的工具调用可以安全地重复？"),
        ("审计日志怎么防篡改", "怎样的审计日志才可信？"),
        ("慢", "什么是背压？"),
    ],
)
def test_the_best_passage_comes_first(owner, query, best):
    assert found(owner, query)[0] == best


@pytest.mark.parametrize("query", ["", "what is the", "zebra", "%' OR 1=1 --", "\0"])
def test_a_query_without_a_known_term_finds_nothing(owner, query):
    assert found(owner, query) == []


def test_a_note_is_found_by_others_only_while_it_is_published(owner, teammate):
    note = write_note(owner)
    assert (found(owner, "sourdough"), found(teammate, "sourdough")) == (["Bread"], [])
    shelf.set_published(note, True)
    assert found(teammate, "sourdough") == ["Bread"]
    shelf.set_published(note, False)
    assert found(teammate, "sourdough") == []


def test_the_index_follows_edits_and_deletion(owner):
    note = write_note(owner)
    note.body = "Focaccia needs oil."
    shelf.save_note(note)
    assert (found(owner, "sourdough"), found(owner, "focaccia")) == ([], ["Bread"])
    shelf.delete_note(note)
    assert found(owner, "focaccia") == []


def test_a_citation_outlives_an_edit_elsewhere_in_the_note(owner):
    note = write_note(owner, "# Rye\nDense.")
    cited = shelf.search(owner, "rye", 1)[0].get_absolute_url()
    note.body = f"# Spelt\nNutty.\n{note.body}"
    shelf.save_note(note)
    assert shelf.search(owner, "rye", 1)[0].get_absolute_url() == cited


def test_terms_too_common_to_be_read_in_full_still_order_the_candidates(owner, monkeypatch):
    write_note(owner, "# A\nrye oven\n# B\nrye flour\n# C\nflour\n# D\nflour")
    monkeypatch.setattr(index, "MAX_POSTINGS", 2)
    assert found(owner, "flour rye") == ["B", "A"]


def test_samples_are_added_once():
    add_samples()
    assert Note.objects.filter(owner=None).count() == 8


def test_an_edit_indexes_only_the_passages_that_changed(owner):
    note = write_note(owner, "# Rye\nDense.\n# Spelt\nNutty.")
    rye = note.passages.get(heading="Rye")
    note.body = "# Spelt\nSweet.\n# Rye\nDense."
    shelf.save_note(note)
    assert shelf.search(owner, "dense", 1) == [rye]
    assert (found(owner, "nutty"), found(owner, "sweet")) == ([], ["Spelt"])


def test_unchanged_passages_follow_a_new_title_and_audience(owner, teammate):
    note = write_note(owner)
    shelf.set_published(note, True)
    note.body += "\n# Secret\nSawdust."
    shelf.save_note(note)
    assert found(teammate, "sourdough sawdust") == []
    note.title = "Loaves"
    shelf.save_note(note)
    assert (found(owner, "bread"), len(found(owner, "loaves"))) == ([], 2)


@pytest.fixture
def between_steps(monkeypatch):
    """Steps of two postings. Set `side_effect` to what happens in each pause."""
    monkeypatch.setattr(indexing, "POSTINGS_PER_STEP", 2)
    monkeypatch.setattr(indexing, "time", Mock())
    return indexing.time.sleep


ANIMALS = "ant bee cat dog zebra"


def test_a_long_note_is_indexed_and_deleted_in_short_steps(owner, between_steps):
    note = write_note(owner, ANIMALS)
    assert found(owner, "zebra") == ["Bread"]
    deleted = []

    def count_rows(execute, sql, parameters, many, context):
        result = execute(sql, parameters, many, context)
        if sql.startswith('DELETE FROM "study_posting"'):
            deleted.append(context["cursor"].rowcount)
        return result

    with connection.execute_wrapper(count_rows):
        shelf.delete_note(note)
    assert (sum(deleted), max(deleted)) == (7, 2)


def test_indexing_stops_when_the_note_is_deleted_between_steps(owner, between_steps):
    between_steps.side_effect = lambda _: shelf.own_notes(owner).delete()
    write_note(owner, ANIMALS)
    assert not Posting.objects.filter(audience=str(owner.pk)).exists()


def test_a_save_between_the_steps_of_another_leaves_a_whole_index(owner, between_steps):
    def save_again(_seconds):
        between_steps.side_effect = None
        shelf.save_note(shelf.own_notes(owner).get())

    between_steps.side_effect = save_again
    write_note(owner, ANIMALS)
    assert found(owner, "zebra") == ["Bread"]
    assert Posting.objects.filter(audience=str(owner.pk)).count() == 7
