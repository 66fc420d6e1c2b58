"""Notes and answers for tests of the study coach."""

from uuid import uuid4

from runs.study import interviews
from runs.study.models import Note, Passage
from runs.study.notes import shelf

SSE_QUESTION = "What is the difference between SSE and WebSockets?"


def write_note(owner, body="Sourdough needs a starter.", title="Bread", topic="Baking"):
    return shelf.save_note(Note(owner=owner, title=title, topic=topic, body=body))


def passage_called(heading):
    return Passage.objects.get(heading=heading)


def answer_on(user, heading, text, run_id=None):
    attempt = interviews.begin_attempt(user, run_id or uuid4(), passage_called(heading).pk)
    return interviews.record_answer(attempt, str(uuid4()), heading, text)


def remove_pauses(monkeypatch):
    """The offline model streams at a pace for reading, which tests need not wait for."""
    monkeypatch.setattr("runs.study.offline.model.PAUSE_SECONDS", 0)
