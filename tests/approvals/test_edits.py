import json
from dataclasses import replace

import pytest

from approvals.models import Approval
from runs.log.parts import ApprovalPart
from runs.log.read import events_after
from runs.refusals import Invalid
from tests.approvals.desk import LARGE, SMALL
from tests.approvals.outcomes import answer, refusal_of, statuses
from tests.support.runs import decide, state_of


def test_only_the_edited_plan_runs_once_the_requester_confirms_it(desk, owner, reviewer):
    run, first = desk.ask(owner)
    second = decide(first, reviewer, "edit", arguments={"to": "plumber", "cents": 500})
    assert (second.status, second.awaits_requester, second.awaits_reviewers) == ("pending", True, 0)
    assert second.plan_hash != first.plan_hash
    assert refusal_of(replace(first, id=second.id), owner) == (409, "stale_hash")
    assert desk.paid == []

    decide(second, owner)
    assert "edited" in answer(run)
    assert json.dumps(desk.paid) == '[["plumber", 500]]'
    versions = state_of(run).all(ApprovalPart)
    assert [(part.plan.arguments["to"], part.status, part.replaces) for part in versions] == [
        ("landlord", "superseded", None),
        ("plumber", "approved", first.id),
    ]


def test_an_edit_voids_earlier_signatures(desk, owner, reviewer, second_reviewer):
    run, first = desk.ask(owner, LARGE + 1)
    decide(first, reviewer)
    second = decide(first, second_reviewer, "edit", arguments={"cents": LARGE + 2})
    assert decide(second, owner).status == "pending"
    assert refusal_of(second, owner, "edit", arguments={"cents": 1}) == (403, "own_run")
    decide(second, reviewer)
    answer(run)
    assert desk.paid == [("landlord", LARGE + 2)]


def test_a_requester_cannot_edit_their_way_past_the_reviewers(desk, owner, reviewer):
    run, first = desk.ask(owner, SMALL)
    second = decide(first, owner, "edit", arguments={"cents": SMALL + 1})
    assert (second.status, second.awaits_reviewers) == ("pending", 1)
    decide(second, reviewer)
    answer(run)
    assert desk.paid == [("landlord", SMALL + 1)]


def test_a_reviewers_edit_below_the_threshold_still_needs_the_requester(desk, owner, reviewer):
    run, first = desk.ask(owner)
    second = decide(first, reviewer, "edit", arguments={"cents": 1})
    decide(second, owner, "reject")
    answer(run)
    assert (statuses(run), desk.paid) == (["superseded", "rejected"], [])


def test_a_repeated_edit_returns_the_version_that_it_made(desk, owner):
    run, first = desk.ask(owner, SMALL)
    second = decide(first, owner, "edit", arguments={"cents": 5})
    assert decide(first, owner, "edit", arguments={"cents": 5}) == second
    assert refusal_of(first, owner, "edit", arguments={"cents": 6}) == (409, "not_pending")
    answer(run)
    assert desk.paid == [("landlord", 5)]


def test_an_edit_that_changes_nothing_is_an_approval(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    for _ in range(2):
        decide(approval, reviewer, "edit", arguments=approval.plan.arguments)
    answer(run)
    assert statuses(run) == ["approved"]


def test_an_edit_that_the_tool_refuses_changes_nothing(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    for arguments in [{"cents": "a lot"}, {"colour": "red"}, {"to": "a\0"}, {"to": "\ud800"}]:
        with pytest.raises(Invalid):
            decide(approval, reviewer, "edit", arguments=arguments)
    decide(approval, reviewer)
    answer(run)
    assert desk.paid == [("landlord", 500)]


def test_a_secret_stays_out_of_every_record_and_survives_an_edit(desk, owner, reviewer, client):
    run, first = desk.ask(owner, pin="4711-secret")
    client.force_login(reviewer)
    records = [client.get(f"/approvals/{first.id}/edit/").text]
    second = decide(first, reviewer, "edit", arguments={"to": "plumber", "pin": "0000"})
    assert second.plan.secrets == first.plan.secrets
    decide(second, owner)
    answer(run)
    assert desk.last_pin == "4711-secret"

    records += Approval.objects.values_list("plan_json", flat=True)
    # The desk's prompt spells its calls out, which no product can hide.
    records += [json.dumps(event.data) for event in events_after(run.id, 1)]
    assert all("4711-secret" not in record for record in records)
    assert all(run.calls.get().salt not in record for record in records)
