"""Each change to an approval, made to its row and to the log together, under the run's lock."""

import json
from typing import Literal

from django.contrib.auth.models import User
from django.utils import timezone

from approvals.access import Role
from approvals.hashing import as_logged, hash_plan
from approvals.models import Approval, Decision, State
from runs.gate import Proposal
from runs.log.append import Log
from runs.log.events import ApprovalRequired, ApprovalResolved, ApprovalVoted, Resolution
from runs.models import ToolCall
from runs.worker import ledger

Choice = Literal["approve", "reject", "edit"]


def latest(call: ToolCall) -> Approval | None:
    return Approval.objects.filter(call=call).order_by("-version").first()


def ask(log: Log, call: ToolCall, proposal: Proposal, *, editor: User | None = None) -> Approval:
    previous = latest(call)
    replaced = previous if previous and previous.status == State.SUPERSEDED else None
    # Edited arguments run in the requester's name, so every later version needs their word.
    needs_requester = proposal.signers.requester or editor is not None or call.edited
    approval = Approval.objects.create(
        run=log.run,
        call=call,
        version=previous.version + 1 if previous else 1,
        replaces=replaced,
        plan_hash=hash_plan(proposal.plan),
        plan_json=json.dumps(as_logged(proposal.plan), ensure_ascii=False),
        agent=log.run.agent,
        tool=call.name,
        requester_id=log.run.user_id,
        requester_name=log.run.user_name,
        needs_requester=needs_requester,
        quorum=proposal.signers.quorum,
        group=proposal.signers.group,
        awaits_requester=needs_requester,
        awaits_reviewers=proposal.signers.quorum,
        expires_at=timezone.now() + proposal.expires_in,
    )
    call.gated = True
    call.save(update_fields=["gated"])
    required = ApprovalRequired(
        approval_id=str(approval.id),
        plan_hash=approval.plan_hash,
        plan=proposal.plan,
        signers=approval.signers,
        expires_at=approval.expires_at,
        replaces=str(replaced.id) if replaced else None,
    )
    log.append(required, actor=editor)
    return approval


def vote(
    log: Log,
    approval: Approval,
    choice: Choice,
    *,
    actor: User,
    role: Role,
    reason: str = "",
    edit_digest: str = "",
) -> None:
    Decision.objects.create(
        approval=approval,
        user=actor,
        user_name=actor.username,
        role=role,
        decision=choice,
        reason=reason,
        edit_digest=edit_digest,
    )
    voted = ApprovalVoted(
        approval_id=str(approval.id),
        plan_hash=approval.plan_hash,
        decision=choice,
        role=role,
        reason=reason,
    )
    log.append(voted, actor=actor)
    if choice == "approve":
        if role == "requester":
            approval.awaits_requester = False
        else:
            approval.awaits_reviewers = max(0, approval.awaits_reviewers - 1)
        approval.save(update_fields=["awaits_requester", "awaits_reviewers"])


def resolve(
    log: Log, approval: Approval, status: Resolution, reason: str = "", *, actor: User | None = None
) -> None:
    resolved = ApprovalResolved(approval_id=str(approval.id), status=status, reason=reason)
    approval.resolved_at = log.append(resolved, actor=actor).at
    approval.status = status
    approval.reason = reason
    approval.save(update_fields=["status", "reason", "resolved_at"])


def expire(log: Log, approval: Approval, call: ToolCall) -> None:
    resolve(log, approval, "expired")
    ledger.deny(log, call, "The approval expired before this action could run.")
