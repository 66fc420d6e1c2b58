"""Marks runs as having work. The mark is the truth; telling a worker only saves it a sweep."""

from collections.abc import Callable
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from runs.log import events
from runs.log.append import Log
from runs.log.push import Push, publish
from runs.models import ADVANCING, Conversation, Run, Status

# Called with a run's id inside the transaction that gave it work. A cluster enqueues a job here.
enqueuers: list[Callable[[str], None]] = []

_same_conversation = Run.objects.filter(conversation_id=OuterRef("conversation_id"))
_ahead = Q(status__in=ADVANCING) | Q(status=Status.QUEUED, number__lt=OuterRef("number"))
BEHIND_ANOTHER = Q(status=Status.QUEUED) & Q(Exists(_same_conversation.filter(_ahead)))


def dispatch(log: Log) -> None:
    log.run.due = True
    if log.run.worker is None:  # otherwise its worker finds the mark when it lets go
        _enqueue(log.state.id)


def wake(log: Log) -> None:
    """Let a run move on, because something that it or its undo waited for has been resolved."""
    if log.state.status == Status.WAITING:
        log.append(events.RunResumed(reason="answered"))
    if log.state.status == Status.RUNNING or log.state.open_undos:
        dispatch(log)


def dispatch_next(log: Log) -> None:
    """Tell a worker of the run that was queued behind this one."""
    queued = Run.objects.filter(conversation_id=log.run.conversation_id, status=Status.QUEUED)
    for run in queued.exclude(id=log.run.id).order_by("number")[:1]:
        _enqueue(str(run.id))
        publish([Push.of(run)])


def lock_conversation(run_id: UUID | str) -> None:
    """Orders the start of one run against the Retry of an earlier one. Take it before the run's."""
    Conversation.objects.select_for_update(no_key=True, of=["self"]).filter(runs=run_id).exists()


def _enqueue(run_id: str) -> None:
    for enqueue in enqueuers:
        enqueue(run_id)
