"""Records a tool's reports and errors. Every function here needs the run's lock."""

import traceback
from collections.abc import Iterator
from typing import TypeVar

import httpx2
from django.utils.translation import gettext as _
from pydantic_ai import CallDeferred, ModelRetry, ToolFailed

from runs import arguments
from runs.arguments import BadArguments
from runs.calls import OutcomeUnknown, artifact_path
from runs.log import events
from runs.log.append import Log
from runs.models import Artifact, ToolCall
from runs.plans import TooSlow
from runs.policy import BadPolicy
from runs.worker import ledger

# The request went out and no answer came, so the effect may well have happened.
UNCERTAIN: dict[type[Exception], events.Cause] = {
    OutcomeUnknown: "unconfirmed",
    TimeoutError: "timeout",
    httpx2.ReadTimeout: "timeout",
    ConnectionResetError: "unconfirmed",
    httpx2.ReadError: "unconfirmed",
    httpx2.RemoteProtocolError: "unconfirmed",
}
# The fields of a report or question that hold the tool's own words.
WRITTEN = {"label", "title", "url", "snippet", "summary", "value", "name", "text", "choices"}

P = TypeVar("P", bound=events.Payload)


def fail(log: Log, call: ToolCall, error: BaseException) -> None:
    """The tool raised."""
    if call.effect and (cause := _uncertainty(error)):
        ledger.mark_unknown(log, call, cause, trace=_trace(error))
    else:
        _fail(log, call, error)


def refuse(log: Log, call: ToolCall, error: BaseException) -> None:
    """The tool cannot be called: it is gone, or its arguments, policy or preview are wrong."""
    status = ledger.part_of(log, call).status
    if status == "running":
        ledger.abandon(log, call, _explain(error) or _("The tool is no longer available."))
    elif status != "unknown":
        _fail(log, call, error)


def report(log: Log, call: ToolCall, payload: events.Payload) -> None:
    """Progress, a source, an artifact or a custom part. A rerun's repeats are dropped."""
    if ledger.part_of(log, call).status != "running":
        return
    part_id = getattr(payload, "source_id", None) or getattr(payload, "data_id", None)
    if isinstance(payload, events.ArtifactCreated):
        add_artifact(log, call, payload)
    elif part_id not in log.state.parts and not (call.undoes_id and part_id):
        log.append(without_secrets(payload, call))


def add_artifact(log: Log, call: ToolCall, artifact: events.ArtifactCreated) -> None:
    if artifact.artifact_id in log.state.parts:
        return
    artifact = without_secrets(artifact, call)
    log.append(artifact)
    Artifact.objects.create(
        id=artifact.artifact_id,
        run=log.run,
        name=artifact.name[:200],
        media_type=artifact.media_type,
        size=artifact.size,
        file=artifact_path(log.run.id, artifact.artifact_id),
    )


def without_secrets(payload: P, call: ToolCall) -> P:
    secrets = arguments.secrets_of(call).values()
    return payload.model_copy(
        update={name: arguments.scrub(value, secrets) for name, value in payload if name in WRITTEN}
    )


def _fail(log: Log, call: ToolCall, error: BaseException) -> None:
    if explained := _explain(error):
        ledger.fail(log, call, explained)
        return
    # Any other exception's text is for staff: it was not written for members or the model.
    kind = type(error).__name__
    ledger.fail(
        log,
        call,
        _("The tool failed with an unexpected error (%(kind)s).") % {"kind": kind},
        trace=_trace(error),
    )


def _trace(error: BaseException) -> str:
    return "".join(traceback.format_exception(error))


def _uncertainty(error: BaseException) -> events.Cause | None:
    for link in _causes(error):
        for kind, cause in UNCERTAIN.items():
            if isinstance(link, kind):
                return cause
    return None


def _explain(error: BaseException) -> str:
    """The words of an error that was raised in order to be read."""
    for cause in _causes(error):
        if isinstance(cause, ToolFailed | ModelRetry | BadArguments | OutcomeUnknown | TooSlow):
            return str(cause)
        if isinstance(cause, BadPolicy):
            return _("The tool's policy is wrong: %(fault)s.") % {"fault": cause}
        if isinstance(cause, CallDeferred):
            return _("The tool defers its call to another program, which is not supported.")
    return ""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
