"""Builds a call's plan from its frozen arguments and its tool's policy. All of it may block."""

import asyncio
import json
import logging
import secrets
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from asgiref.sync import async_to_sync
from django.utils import translation
from django.utils.translation import gettext as _
from pydantic import ValidationError

from runs import arguments
from runs.agents import agents
from runs.arguments import BadArguments
from runs.calls import Call, calling
from runs.gate import Proposal
from runs.log.events import Plan, Preview, Signers
from runs.log.parts import ApprovalPart
from runs.log.read import read_state
from runs.log.storable import storable
from runs.models import Run, ToolCall
from runs.policy import Sentence, evaluate, seconds
from runs.refusals import Conflict, Invalid
from runs.threads import tool_threads

if TYPE_CHECKING:
    from runs.toolbox import Tool

logger = logging.getLogger(__name__)

FROZEN_FIELDS = ["given", "arguments", "schema", "secret", "salt"]
PLANNING_SECONDS = 60.0

T = TypeVar("T")


class TooSlow(Exception):
    pass


async def in_time(planning: Callable[..., T], *values: Any) -> T:
    """Run a step that calls the author's policy. One that hangs is left behind on its thread."""
    work = asyncio.create_task(tool_threads.run(planning, *values))
    try:
        await asyncio.wait([work], timeout=PLANNING_SECONDS)
        if work.done():
            return work.result()
    finally:
        work.cancel()
    message = _("The tool's preview or policy did not answer within %(seconds)g seconds.")
    raise TooSlow(message % {"seconds": PLANNING_SECONDS})


def freeze(call: ToolCall, tool: "Tool", given: dict[str, Any], validated: dict[str, Any]) -> None:
    """Set the call's FROZEN_FIELDS, without saving."""
    frozen = arguments.freeze(validated, tool.schema)
    call.given = json.dumps(given)
    call.arguments = frozen.text
    call.schema = json.dumps(tool.schema)
    secret = {*tool.policy.secret, *frozen.secret}
    # A policy names an argument as the model does, which may be by an alias.
    renamed = frozen.values.keys() - tool.schema.get("properties", {}).keys() - given.keys()
    for alias in (secret & given.keys()) - frozen.values.keys():
        secret |= {name for name in renamed if frozen.values[name] == given[alias]} or renamed
    call.secret = sorted(secret & frozen.values.keys())
    call.salt = call.salt or secrets.token_hex()


def propose(call: ToolCall, tool: "Tool", validated: dict[str, Any]) -> Proposal | None:
    """The plan and its signers, or None if nobody needs to agree."""
    policy = tool.policy
    policy.check(tool.schema.get("properties", {}), validated)
    signed = _signed_original(call)
    with calling(context_of(call)):
        signers = policy.signers(validated)
        if signed and signed.signers.quorum > signers.quorum:  # its effect has eased the policy
            signers = Signers(quorum=signed.signers.quorum, group=policy.reviewers)
        if not signers.quorum and (call.gated or signed):
            signers = Signers(requester=True)
        if signers == Signers():
            return None
        preview = _undo_preview(call, signed) if call.undoes_id else _preview(call, tool, validated)
    plan = Plan(
        run_id=str(call.run_id),
        call_id=str(call.id),
        agent=call.run.agent,
        tool=call.name,
        arguments=arguments.visible(call),
        secrets=arguments.digests(call),
        preview=preview,
        reversible=policy.undo is not None and not call.undoes_id,
        undoes=str(call.undoes_id) if call.undoes_id else None,
    )
    return Proposal(plan, signers, timedelta(seconds=seconds(policy.expires_in)))


def sentence(option: Sentence | None, call: ToolCall, values: dict[str, Any], **extra: Any) -> str:
    """One of the author's summaries, or nothing if there is none."""
    if option is None:
        return ""
    with calling(context_of(call)):
        return str(_safe(str(evaluate(option, values, **extra)), call))[:300]


def context_of(call: ToolCall) -> Call:
    run = call.run
    assert run.user is not None
    return Call(
        user=run.user,
        id=call.id,
        run_id=run.id,
        conversation_id=run.conversation_id,
        _secrets=list(arguments.secrets_of(call).values()),
    )


def _preview(call: ToolCall, tool: "Tool", validated: dict[str, Any]) -> Preview:
    written = evaluate(tool.policy.preview, validated) if tool.policy.preview else _name(call)
    if isinstance(written, str):
        written = {"action": written}
    preview = Preview(**{name: _safe(text, call) for name, text in Preview.model_validate(written)})
    if len(preview.model_dump_json()) > arguments.MAX_CHARACTERS:
        raise BadArguments(f"The preview is longer than {arguments.MAX_CHARACTERS:,} characters.")
    return preview


def _signed_original(call: ToolCall) -> ApprovalPart | None:
    """For an undo, the approval of the call that it undoes, if that needed one."""
    if not call.undoes_id:
        return None
    return read_state(Run.objects.get(id=call.run_id)).last_approval(call.undoes_id)


def _undo_preview(call: ToolCall, signed: ApprovalPart | None) -> Preview:
    """Built from what was signed: the tool's own preview would now describe a changed target."""
    done = signed.plan.preview if signed else Preview(action=_name(call))
    return Preview(action=_("Undo: %(action)s") % {"action": done.action}, target=done.target)


def _name(call: ToolCall) -> str:
    return call.name.replace("_", " ").capitalize()


def _safe(value: Any, call: ToolCall) -> Any:
    return storable(arguments.scrub(value, arguments.secrets_of(call).values()))


@dataclass(frozen=True)
class Revision:
    """An edit that has been validated and planned, but not yet stored."""

    proposal: Proposal
    _edited: ToolCall

    def save(self, call: ToolCall) -> None:
        """Store it in the ledger. Hold the run's lock."""
        for name in FROZEN_FIELDS:
            setattr(call, name, getattr(self._edited, name))
        call.edited = True
        call.save(update_fields=[*FROZEN_FIELDS, "edited"])


def revise(call: ToolCall, given: dict[str, Any]) -> Revision:
    """Plan the call with other arguments. One that is left out keeps its value, as secrets do."""
    from pydantic_ai import ModelRetry, ToolFailed

    edited = ToolCall.objects.select_related("run__user").get(id=call.id)
    tool = _editable_tool(edited)
    # An unchanged value keeps its old spelling, or a validator would transform it twice.
    shown = {name: json.dumps(value) for name, value in arguments.visible(edited).items()}
    secret = {*edited.secret, *tool.policy.secret}
    changes = {
        name: value
        for name, value in given.items()
        if name not in secret and json.dumps(value) != shown.get(name)
    }
    try:
        merged = json.loads(tool.spelling_of(edited)) | changes
        validated = tool.validate(json.dumps(merged))
        freeze(edited, tool, merged, validated)
        with translation.override(edited.run.language):
            proposal = async_to_sync(in_time)(propose, edited, tool, validated)
    except ValidationError as error:
        fields = field_errors(error, edited)
        raise Invalid("invalid_arguments", describe(fields), fields) from None
    except (BadArguments, ModelRetry, ToolFailed, TooSlow) as error:
        raise Invalid("invalid_arguments", _safe(str(error), edited)) from None
    except Exception as error:  # the author's validator, policy or preview
        _log_fault(edited)
        message = _("The tool failed with an unexpected error (%(kind)s).")
        raise Invalid("invalid_arguments", message % {"kind": type(error).__name__}) from None
    assert proposal is not None  # a call that has been gated stays so
    return Revision(proposal, edited)


def _editable_tool(call: ToolCall) -> "Tool":
    from runs.toolbox import find_tool

    if call.undoes_id:
        raise Conflict("not_editable", _("An undo cannot be edited."))
    setup, user = agents().get(call.run.agent), call.run.user
    try:
        tool = async_to_sync(find_tool)(setup, call.name, user) if setup and user else None
    except Exception:  # the author's dependencies, or a toolset's server
        _log_fault(call)
        tool = None
    if tool is None:
        raise Conflict("tool_gone", _("The tool is not available, so the plan cannot be edited."))
    return tool


def _log_fault(call: ToolCall) -> None:
    trace = _safe(traceback.format_exc(), call)
    logger.error("An edit of %s could not be planned\n%s", call.name, trace)


def field_errors(error: ValidationError, call: ToolCall) -> dict[str, str]:
    """By top-level argument, and without the call's secrets, which a validator may quote."""
    errors = {}
    for detail in error.errors():
        name, *inner = [str(step) for step in detail["loc"]] or [""]
        errors[name] = f"{'.'.join(inner)}: {detail['msg']}" if inner else detail["msg"]
    return {name: _safe(text, call) for name, text in errors.items()}


def describe(fields: dict[str, str]) -> str:
    listed = "; ".join(f"{name}: {text}" if name else text for name, text in fields.items())
    return _("The arguments are not valid. %(errors)s") % {"errors": listed[:1000]}
