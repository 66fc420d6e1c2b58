"""Appends to a run's log under the run's lock: checked by the fold, numbered and chained."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import F
from django.dispatch import Signal
from django.utils import timezone

from runs.log import chain, signing, states
from runs.log.events import Event, MessageDelta, Payload
from runs.log.fold import Refused, apply
from runs.log.parts import QuestionPart, RunState, ToolPart
from runs.log.push import Push, publish
from runs.log.storable import storable
from runs.models import Run, Status, ToolCall

logger = logging.getLogger(__name__)

# Sent with `run_id` when the fold refuses an event. That is a fault in the writer.
event_refused = Signal()

ROWS_PER_STATEMENT = 2000  # SQLite takes 32,766 parameters

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


class Log:
    """A locked run. Events, and changes to `run`, are stored when the lock ends."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.state = states.take(str(run.id), run.last_seq)
        self.events: list[Event] = []
        self._as_stored = _columns(run)
        self._changed_tools: dict[str, ToolPart] = {}

    def append(self, payload: Payload, *, actor: User | None = None) -> Event:
        event = Event(
            run_id=self.state.id,
            seq=self.state.last_seq + 1,
            type=payload.type,
            at=timezone.now(),
            data=storable(payload.model_dump(mode="json")),
            actor=actor.username if actor else "",
        )
        try:
            changed = apply(self.state, event)
        except Refused as refusal:
            logger.error("Run %s refused %s: %s", event.run_id, event.type, refusal)
            event_refused.send(Log, run_id=event.run_id)
            raise
        self._changed_tools.update((part.id, part) for part in changed if part.type == "tool")
        if not isinstance(payload, MessageDelta):
            self.run.head = event.hash = chain.link(self.run.head, event)
            self.run.changed_at = event.at
            if chain.needs_signature(self.state):
                event.signature = signing.sign(event.hash)
        self.events.append(event)
        return event

    def _store(self) -> None:
        run = self.run
        if self.events:
            _insert(self.events)
            _project(self.state, run)
        for tool in self._changed_tools.values():
            ToolCall.objects.filter(id=tool.id).update(status=tool.status)
        columns = _columns(run).items()
        if changes := {name: value for name, value in columns if value != self._as_stored[name]}:
            if run._state.adding:
                run.save(force_insert=True)
            else:
                Run.objects.filter(id=run.id).update(**changes)
            publish([Push.of(run, self.events)])
        states.keep([self.state])


@contextmanager
def locked(run_id: UUID | str) -> Iterator[Log]:
    """A transaction that holds the run's lock. Lock a user or conversation before it, not after."""
    with transaction.atomic():
        log = Log(Run.objects.select_for_update(no_key=True).get(id=run_id))
        yield log
        log._store()


@contextmanager
def new_log(run: Run) -> Iterator[Log]:
    """The same for a run that is not saved yet, inside the caller's transaction."""
    log = Log(run)
    yield log
    log._store()


@dataclass(slots=True)
class Text:
    """Storable text for a message, from the worker that took the run at `epoch`."""

    run_id: str
    epoch: int
    message_id: str
    text: str


def append_texts(texts: Sequence[Text]) -> list[Text]:
    """Append one delta each to many runs in one transaction, and return those refused.

    Text is refused once its worker has been replaced or its run asked to stop.
    """
    by_run = {text.run_id: text for text in texts}
    now = timezone.now()
    pushes, events, kept = [], [], []
    with transaction.atomic():
        runs = Run.objects.select_for_update(no_key=True).filter(id__in=by_run).order_by("id")
        for key, epoch, last_seq, user_id in runs.values_list("id", "epoch", "last_seq", "user_id"):
            text = by_run[run_id := str(key)]
            if text.epoch != epoch:
                continue
            state = states.take(run_id, last_seq)
            kept.append(state)
            data = {"message_id": text.message_id, "text": text.text}
            event = Event(run_id, last_seq + 1, MessageDelta.type, now, data)
            try:
                apply(state, event)
            except Refused:
                continue
            del by_run[run_id]
            events.append(event)
            pushes.append(
                Push(
                    run_id, state.conversation_id, user_id, state.status, event.seq, False, [event]
                )
            )
        if events:
            _insert(events)
            advanced = Run.objects.filter(id__in=[event.run_id for event in events])
            advanced.update(last_seq=F("last_seq") + 1)
            publish(pushes)
        states.keep(kept)
    return list(by_run.values())


def _insert(events: Sequence[Event]) -> None:
    """Plain SQL, because building a model instance costs more than storing its row.

    One statement, because the driver gives up the GIL for each, and may wait long to get it back.
    """
    if len(events) > ROWS_PER_STATEMENT:
        _insert(events[:ROWS_PER_STATEMENT])
        return _insert(events[ROWS_PER_STATEMENT:])
    adapt = cache(connection.ops.adapt_datetimefield_value)
    values: list[Any] = []
    for event in events:
        run_key = event.run_id.replace("-", "")  # as SQLite stores it; PostgreSQL reads it too
        values += (run_key, event.seq, event.v, event.type, adapt(event.at), event.actor)
        values += (_encode(event.data), event.hash, event.signature)
    rows = ", ".join(["(%s, %s, %s, %s, %s, %s, %s, %s, %s)"] * len(events))
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO runs_event (run_id, seq, v, type, at, actor, data, hash, signature)"
            f" VALUES {rows}",
            values,
        )


def _columns(run: Run) -> dict[str, Any]:
    return {field.attname: getattr(run, field.attname) for field in Run._meta.concrete_fields}


def _project(state: RunState, run: Run) -> None:
    """Copy to the run's row what queries need of its state."""
    if run.status != state.status:
        run.rested_at = run.changed_at if state.at_rest else None
    run.status = state.status
    run.last_seq = state.last_seq
    run.failure = state.problem.code if state.problem and state.status == Status.FAILED else ""
    run.input_tokens = state.usage.input_tokens
    run.output_tokens = state.usage.output_tokens
    run.cost = state.usage.cost
    pending = [question for question in state.all(QuestionPart) if question.status == "pending"]
    run.answer_by = min((q.deadline for q in pending if q.deadline), default=None)
