"""The gate that the worker asks before it starts a call. `runs.gate` says what each method does."""

import json

from django.contrib.auth.models import User
from django.db.models import Q

from approvals import access, actions, notifications, records
from approvals.hashing import hash_plan
from approvals.models import Approval, State
from runs.arguments import secrets_of
from runs.gate import Proposal, Verdict
from runs.log.append import Log
from runs.log.events import Signers
from runs.log.parts import NOT_STARTED, ToolPart
from runs.models import ToolCall
from runs.worker import ledger

OPEN = (State.PENDING, State.APPROVED)
REFUSED = (State.REJECTED, State.EXPIRED)

PLAN_CHANGED = "plan_changed"
POLICY_CHANGED = "policy_changed"


class ApprovalGate:
    decide = staticmethod(actions.decide)

    def check(self, log: Log, call: ToolCall, proposal: Proposal) -> Verdict:
        approval = records.latest(call)
        if approval is None and _repeats_a_refused_call(call, proposal):
            reason = "The same action was already rejected, or left to expire. Do not try it again."
            ledger.deny(log, call, reason)
            return "denied"
        if approval is None or approval.status not in (*OPEN, *REFUSED):
            return "ask"
        if approval.status in REFUSED:
            return "denied"
        if approval.is_overdue:
            records.expire(log, approval, call)
            return "denied"
        if approval.plan_hash != hash_plan(proposal.plan):
            records.resolve(log, approval, "superseded", PLAN_CHANGED)
            return "ask"
        if _is_stricter(proposal.signers, than=approval.signers):
            records.resolve(log, approval, "superseded", POLICY_CHANGED)
            return "ask"
        return "go" if approval.status == State.APPROVED else "wait"

    def ask(self, log: Log, call: ToolCall, proposal: Proposal) -> None:
        notifications.announce(records.ask(log, call, proposal))

    def withdraw(self, log: Log, call: ToolCall, reason: str) -> None:
        approval = records.latest(call)
        tool = log.state.get(ToolPart, call.id)
        if approval and approval.status in OPEN and tool and tool.status in NOT_STARTED:
            records.resolve(log, approval, "withdrawn", reason)

    def may_settle(self, user: User, call: ToolCall) -> bool:
        approval = records.latest(call)
        return approval is not None and access.judged_by(user).filter(id=approval.id).exists()

    def reviewable_runs(self, user: User) -> Q:
        return Q(id__in=Approval.objects.filter(access.for_reviewer(user)).values("run_id"))


def _is_stricter(signers: Signers, *, than: Signers) -> bool:
    return (
        (signers.requester and not than.requester)
        or signers.quorum > than.quorum
        or (signers.quorum > 0 and signers.group not in ("", than.group))
    )


def _repeats_a_refused_call(call: ToolCall, proposal: Proposal) -> bool:
    """Whether the model asks for what was refused earlier in this run, in any of its versions."""
    if call.undoes_id:
        return False
    refused = ToolCall.objects.filter(
        run_id=call.run_id, name=call.name, undoes=None, approvals__status__in=REFUSED
    )
    for earlier in refused:
        if _same(earlier.given, call.given) or _same(earlier.arguments, call.arguments):
            return True
        # An edit has overwritten what the model asked for, but the first plan still has it.
        if earlier.edited and secrets_of(earlier) == secrets_of(call):
            first = earlier.approvals.get(version=1)
            if first.plan.arguments == proposal.plan.arguments:
                return True
    return False


def _same(one: str, other: str) -> bool:
    return bool(one and other and json.loads(one) == json.loads(other))
