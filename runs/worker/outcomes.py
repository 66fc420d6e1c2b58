"""Records a tool's reports and errors. Every function here needs the run's lock."""

import traceback
from collections.abc import Iterator

import httpx2
from django.utils.translation import gettext as _
from pydantic_ai import CallDeferred, ModelRetry, ToolFailed

from runs import arguments
from runs.arguments import BadArguments
from runs.calls import OutcomeUnknown, artifact_path
from runs.log import events
from runs.log.append import Log
from runs.models import Artifact, ToolCall
from runs.policy import BadPolicy
from runs.worker import ledger

# The request went out and no answer came, so the effect may well have happened.
UNCERTAIN = (OutcomeUnknown, TimeoutError, httpx2.ReadTimeout)


def fail(log: Log, call: ToolCall, error: BaseException) -> None:
    """The tool raised."""
    if call.effect and any(isinstance(cause, UNCERTAIN) for cause in _causes(error)):
        ledger.mark_unknown(log, call, "timeout")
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
    part_id = getattr(payload, "source_id", None) or getattr(payload, "data_id", None)
    if part_id in log.state.parts or ledger.part_of(log, call).status != "running":
        return
    if call.undoes_id and part_id:
        return
    log.append(_without_secrets(payload, call))
    if isinstance(payload, events.ArtifactCreated):
        Artifact.objects.create(
            id=payload.artifact_id,
            run=log.run,
            name=log.events[-1].data["name"],
            media_type=payload.media_type,
            size=payload.size,
            file=artifact_path(log.run.id, payload.artifact_id),
        )


def _without_secrets(payload: events.Payload, call: ToolCall) -> events.Payload:
    secrets = arguments.secrets_of(call).values()
    written = {"label", "title", "url", "snippet", "summary", "value", "name"}
    return payload.model_copy(
        update={name: arguments.scrub(value, secrets) for name, value in payload if name in written}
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
        trace="".join(traceback.format_exception(error)),
    )


def _explain(error: BaseException) -> str:
    """The words of an error that was raised in order to be read."""
    for cause in _causes(error):
        if isinstance(cause, ToolFailed | ModelRetry | BadArguments | OutcomeUnknown):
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
