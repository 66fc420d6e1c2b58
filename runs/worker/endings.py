"""The ways a run comes to rest. Each needs the run's lock, and leaves nothing half open."""

from typing import Literal

from django.utils import translation
from django.utils.translation import gettext as _

from runs import arguments
from runs.log import events
from runs.log.append import Log
from runs.log.parts import MessagePart, SourcePart
from runs.log.storable import storable_text
from runs.models import Trace
from runs.worker import ledger
from runs.worker.dispatch import dispatch_next


def close_message(log: Log, status: Literal["completed", "stopped", "interrupted"]) -> None:
    """Its text is what the log holds, so it always equals the deltas."""
    if message := log.state.get(MessagePart, log.state.open_message):
        log.append(events.MessageCompleted(message_id=message.id, text=message.text, status=status))


def interrupt(log: Log) -> None:
    """Close a response that was cut off, so that it can be generated again."""
    close_message(log, "interrupted")
    ledger.drop_half_streamed(log)


def complete(log: Log) -> None:
    citations = [source.id for source in log.state.all(SourcePart)]
    _rest(log, events.RunCompleted(usage=log.state.usage, citations=citations))


def pause(log: Log, reason: Literal["step_limit", "length"]) -> None:
    _rest(log, events.RunIncomplete(reason=reason))


def cancel(log: Log) -> None:
    close_message(log, "stopped")
    with translation.override(log.run.language):
        ledger.drop_half_streamed(log)
        for call in ledger.unfinished(log):
            ledger.abandon(log, call, _("The run was stopped."))
    _rest(log, events.RunCancelled())


def fail(log: Log, failure: events.RunFailed, trace: str = "") -> None:
    """Calls that nobody has been asked about stay open, and a Retry takes them up."""
    interrupt(log)
    for call in ledger.unfinished(log):
        if call.gated or ledger.part_of(log, call).status == "running":
            ledger.abandon(log, call, _("The run failed."))
    _rest(log, failure)
    if trace:
        for call in log.run.calls.exclude(secret=[]):
            trace = arguments.scrub(trace, arguments.secrets_of(call).values())
        Trace.objects.create(run=log.run, seq=log.state.last_seq, text=storable_text(trace))


def _rest(log: Log, ending: events.Payload) -> None:
    log.append(ending)
    log.run.due = bool(log.state.open_undos)
    dispatch_next(log)
