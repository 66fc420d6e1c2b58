"""The last checks before a tool runs, and the commit that says it has started."""

from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.utils.translation import gettext as _

from runs import arguments, plans
from runs.gate import Proposal, Verdict, gate
from runs.log import events
from runs.log.append import Log
from runs.log.parts import FINISHED, QuestionPart
from runs.models import Status, ToolCall
from runs.toolbox import Tool
from runs.worker import ledger


@dataclass(frozen=True)
class Start:
    """What the author's code says about a call. It is asked before the lock is taken."""

    proposal: Proposal | None
    summary: str
    effect: bool
    repeatable: bool
    reversible: bool

    @classmethod
    def prepare(cls, call: ToolCall, tool: Tool, values: dict[str, Any]) -> "Start":
        policy = tool.policy
        # A call that has started is not planned again: its own effect may have changed the target.
        proposal = None if call.status == "running" else plans.propose(call, tool, values)
        described = call.status != "input_streaming" or call.undoes_id
        return cls(
            proposal=proposal,
            summary="" if described else plans.sentence(policy.doing, call, values),
            effect=not policy.read_only,
            repeatable=policy.repeatable and not call.undoes_id,  # declared of the tool alone
            reversible=policy.undo is not None and not call.undoes_id,
        )


def begin(log: Log, call: ToolCall, start: Start) -> Verdict:
    """Under the run's lock. On "go" the call is recorded as started, and only then may it run."""
    part = ledger.part_of(log, call)
    if part.status in FINISHED:  # rejected since the row was read
        call.refresh_from_db(fields=["reply"])
        return "denied"
    if log.state.status == Status.CANCELLING or _is_asking(log, call):
        return "wait"
    if not User.objects.filter(id=log.run.user_id or 0, is_active=True).exists():
        ledger.abandon(log, call, _("The requester's account is no longer active."))
        return "denied"
    if part.status == "input_streaming":
        _record_input(log, call, start)
    elif not ToolCall.objects.filter(id=call.id, arguments=call.arguments).exists():
        return "wait"  # edited since the row was read; its approval will wake the run
    if part.status == "running" and not start.repeatable and call.worker:
        ledger.mark_unknown(log, call, "crash")  # it is no longer declared safe to repeat
        return "wait"
    if start.proposal and (verdict := gate().check(log, call, start.proposal)) != "go":
        return verdict
    assert log.run.worker is not None
    ledger.start(log, call, worker=log.run.worker, repeatable=start.repeatable)
    return "go"


def _is_asking(log: Log, call: ToolCall) -> bool:
    questions = log.state.all(QuestionPart)
    return any(q.call_id == str(call.id) and q.status == "pending" for q in questions)


def _record_input(log: Log, call: ToolCall, start: Start) -> None:
    call.effect = start.effect
    call.save(update_fields=[*plans.FROZEN_FIELDS, "effect"])
    log.append(
        events.ToolInputReady(
            call_id=str(call.id),
            arguments=arguments.visible(call),
            secret=call.secret,
            summary=start.summary,
            effect=start.effect,
            reversible=start.reversible,
        )
    )
