"""Reading what became of a run's approvals."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.models import Approval
from runs.log.parts import ApprovalPart
from runs.log.read import events_after
from runs.refusals import Refusal
from tests.support.runs import decide, messages, pending, state_of, wait_for


def statuses(run):
    return [part.status for part in state_of(run).all(ApprovalPart)]


def answer(run):
    """Wait for the end. The desk's model quotes what it was told about its calls."""
    return messages(wait_for(run, "completed"))[-1][1]


def next_approval(run, *seen):
    def unseen(state):
        return [part for part in pending(state) if part.id not in {str(old.id) for old in seen}]

    return unseen(wait_for(run, unseen))[0]


def refusal_of(approval, user, decision="approve", **options):
    with pytest.raises(Refusal) as refused:
        decide(approval, user, decision, **options)
    return refused.value.status, refused.value.code


def recorded_refusals(run):
    events = events_after(run.id, 0)
    return [(e.actor, e.data["code"]) for e in events if e.type == "approval.refused"]


def run_out_of_time(approval, seconds=0):
    deadline = timezone.now() + timedelta(seconds=seconds)
    Approval.objects.filter(id=approval.id).update(expires_at=deadline)
