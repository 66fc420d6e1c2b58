"""Reads events and states from the store. Nothing here checks permission: see runs.access."""

import json
from collections.abc import Iterable, Iterator
from uuid import UUID

from django.db.models import QuerySet

from runs import models
from runs.log.events import Event
from runs.log.fold import apply
from runs.log.parts import RunState
from runs.models import Run

CHAINED = models.Event.objects.filter(hash__isnull=False)


def decode(rows: QuerySet[models.Event]) -> Iterator[Event]:
    columns = ("run_id", "seq", "type", "at", "data", "actor", "v", "hash", "signature")
    for run_id, seq, kind, at, data, actor, v, link, signed in rows.values_list(*columns):
        yield Event(str(run_id), seq, kind, at, json.loads(data), actor, v, link, signed)


def events_after(run_id: UUID | str, after: int, *, limit: int | None = None) -> list[Event]:
    rows = models.Event.objects.filter(run_id=run_id, seq__gt=after).order_by("seq")
    return list(decode(rows[:limit]))


def read_state(run: Run, *, upto: int | None = None) -> RunState:
    """The run as it stood at `upto`; by default, when its row was read."""
    return _read({str(run.id): run.last_seq if upto is None else upto})[str(run.id)]


def read_states(runs: Iterable[Run]) -> dict[str, RunState]:
    """By run id, in one query, and one more for each run that is in mid-message."""
    return _read({str(run.id): run.last_seq for run in runs})


def _read(cursors: dict[str, int]) -> dict[str, RunState]:
    states = {run_id: RunState(id=run_id) for run_id in cursors}
    opened_at: dict[str, int] = {}
    for event in decode(CHAINED.filter(run_id__in=cursors).order_by("run_id", "seq")):
        state = states[event.run_id]
        if event.seq <= cursors[event.run_id]:
            if not state.open_message:
                opened_at[state.id] = event.seq
            apply(state, event, without_deltas=True)
    for state in states.values():
        if state.open_message:
            _add_open_text(state, opened_at[state.id], cursors[state.id])
    return states


def _add_open_text(state: RunState, opened_at: int, cursor: int) -> None:
    """Only the message that is still open needs its deltas."""
    deltas = models.Event.objects.filter(
        run_id=state.id, seq__gt=opened_at, seq__lte=cursor, hash=None
    ).order_by("seq")
    message = state.parts[state.open_message or ""]
    assert message.type == "message"
    message.text = "".join(json.loads(d)["text"] for d in deltas.values_list("data", flat=True))
    state.last_seq = cursor
