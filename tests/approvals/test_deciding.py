from dataclasses import replace

import pytest
from django.contrib.auth.models import Group
from django.db import IntegrityError

from approvals import access, actions
from approvals.hashing import hash_plan
from approvals.models import Decision
from runs.actions import cancel_run
from runs.log.events import Plan
from runs.log.read import events_after
from runs.tools import policy
from tests.approvals.desk import LARGE, SMALL
from tests.approvals.outcomes import (
    answer,
    recorded_refusals,
    refusal_of,
    run_out_of_time,
    statuses,
)
from tests.support.runs import decide, event_types, pending, wait_for


def test_a_tool_that_declares_nothing_waits_for_its_requester(desk, owner, reviewer):
    @desk.agent.tool_plain
    def tidy() -> str:
        desk.paid.append("tidied")
        return "Tidy"

    run, approval = desk.request(owner, "tidy")
    assert refusal_of(approval, reviewer) == (404, "not_found")
    assert desk.paid == []
    decide(approval, owner)
    assert answer(run) == "Tidy"
    assert desk.paid == ["tidied"]


def test_a_quorum_needs_different_reviewers_and_runs_as_the_requester(
    desk, owner, reviewer, second_reviewer
):
    run, approval = desk.ask(owner, LARGE + 1)
    assert decide(approval, reviewer).status == "pending"
    assert decide(approval, reviewer).status == "pending"
    assert refusal_of(approval, reviewer, "reject") == (409, "already_decided")
    assert list(access.decidable(reviewer)) == []
    assert access.decidable(second_reviewer).count() == 1
    assert desk.paid == []

    assert decide(approval, second_reviewer).status == "approved"
    answer(run)
    assert desk.paid == [("landlord", LARGE + 1)]
    assert desk.last_call.user == owner


def test_the_logged_plan_gives_the_hash_that_was_signed(desk, owner):
    run, approval = desk.ask(owner, 2**70, pin="4711-secret")
    [event] = [event for event in events_after(run.id, 0) if event.type == "approval.required"]
    assert event.data["plan"]["arguments"]["cents"] == 2**70
    assert hash_plan(Plan(**event.data["plan"])) == approval.plan_hash


def test_nobody_reviews_their_own_run_not_even_an_admin(desk, admin):
    run, approval = desk.ask(admin)
    assert refusal_of(approval, admin) == (403, "own_run")
    assert refusal_of(approval, admin, "edit", arguments={"cents": 1}) == (403, "own_run")
    assert list(access.decidable(admin)) == []
    assert recorded_refusals(run) == [("admin", "own_run")] * 2
    assert statuses(run) == ["pending"]


def test_a_decision_on_another_hash_is_refused_and_recorded(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    for other in ("0" * 64, "", "\0" * 5000):
        assert refusal_of(replace(approval, plan_hash=other), reviewer) == (409, "stale_hash")
    assert recorded_refusals(run) == [("reviewer", "stale_hash")] * 3
    assert statuses(run) == ["pending"]


def test_arguments_sent_with_an_approval_are_ignored(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    decide(approval, reviewer, arguments={"to": "reviewer", "cents": 9000})
    answer(run)
    assert desk.paid == [("landlord", 500)]


def test_a_reviewer_whose_role_was_just_removed_cannot_decide(
    desk, owner, reviewer, second_reviewer
):
    run, approval = desk.ask(owner)
    reviewer.groups.clear()
    type(owner).objects.filter(id=second_reviewer.id).update(is_active=False)
    assert refusal_of(approval, reviewer) == (404, "not_found")
    assert refusal_of(approval, second_reviewer) == (404, "not_found")
    assert statuses(run) == ["pending"]


def test_only_reviewers_in_the_named_group_count(
    desk, owner, teammate, reviewer, second_reviewer, admin
):
    @desk.agent.tool_plain(metadata=policy(approval="reviewer", reviewers="finance"))
    def close_books() -> str:
        return "Closed"

    Group.objects.create(name="finance").user_set.add(reviewer, teammate)
    run, approval = desk.request(owner, "close_books")
    people = [owner, teammate, reviewer, second_reviewer, admin]
    assert [person for person in people if access.decidable(person).exists()] == [reviewer]
    assert refusal_of(approval, teammate) == (404, "not_found")
    assert refusal_of(approval, second_reviewer) == (404, "not_found")
    assert refusal_of(approval, admin) == (403, "not_a_signer")
    decide(approval, reviewer)
    assert answer(run) == "Closed"


def test_a_repeated_decision_returns_the_first_result(desk, owner, reviewer, second_reviewer):
    run, approval = desk.ask(owner)
    decide(approval, reviewer)
    answer(run)
    assert decide(approval, reviewer).status == "approved"
    assert refusal_of(approval, second_reviewer) == (409, "not_pending")
    assert event_types(run).count("approval.voted") == 1
    assert len(desk.paid) == 1


def test_one_rejection_is_final_and_the_model_hears_why(desk, owner, reviewer, second_reviewer):
    run, approval = desk.ask(owner, LARGE + 1)
    decide(approval, reviewer)
    decide(approval, second_reviewer, "reject", reason="Already paid\0 in May.")
    assert "Already paid\ufffd in May." in answer(run)
    assert desk.paid == []


def test_three_calls_of_one_response_are_decided_in_any_order(desk, owner, reviewer):
    run = desk.run(owner, *(("pay", {"to": to, "cents": 500}) for to in "abc"))
    waiting = {part.plan.arguments["to"]: part for part in pending(wait_for(run, "waiting"))}
    decide(waiting["c"], reviewer)
    decide(waiting["a"], reviewer, "reject", reason="Not a.")
    decide(waiting["b"], reviewer)
    first, second, third = answer(run).split(" | ")
    assert ("Not a." in first, second, third) == (True, "Paid b", "Paid c")
    assert sorted(desk.paid) == [("b", 500), ("c", 500)]


def test_an_approval_expires_with_no_page_open(desk, owner):
    @desk.agent.tool_plain(metadata=policy(expires_in=0.05))
    def hurry() -> None:
        desk.paid.append("hurried")

    run = desk.run(owner, ("hurry", {}))
    assert "expired" in answer(run)
    assert (statuses(run), desk.paid) == (["expired"], [])


def test_a_late_decision_expires_the_approval_instead(desk, owner):
    run, approval = desk.ask(owner, SMALL)
    run_out_of_time(approval)
    assert refusal_of(approval, owner) == (409, "not_pending")
    assert "expired" in answer(run)
    assert desk.paid == []


def test_stopping_a_run_withdraws_its_approval(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    cancel_run(run.id, actor=owner)
    wait_for(run, "cancelled")
    assert refusal_of(approval, reviewer) == (409, "not_pending")
    assert (statuses(run), desk.paid) == (["withdrawn"], [])


def test_refused_attempts_cannot_grow_a_log_without_limit(desk, owner, auditor, monkeypatch):
    monkeypatch.setattr(actions, "MAX_RECORDED_REFUSALS", 2)
    run, approval = desk.ask(owner)
    for person in (owner, owner, owner, auditor):
        assert refusal_of(approval, person)[0] == 403
    assert [name for name, _ in recorded_refusals(run)] == ["owner", "owner", "auditor"]


def test_a_malformed_decision_names_its_fault(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    assert refusal_of(approval, reviewer, "maybe") == (400, "bad_decision")
    assert refusal_of(approval, reviewer, "edit") == (400, "no_arguments")
    assert refusal_of(approval, reviewer, "reject", reason="x" * 2001) == (400, "reason_too_long")
    assert statuses(run) == ["pending"]


def test_a_decision_cannot_be_changed_and_outlives_its_author(desk, owner, reviewer):
    run, approval = desk.ask(owner)
    decide(approval, reviewer)
    answer(run)
    with pytest.raises(IntegrityError, match="append-only"):
        Decision.objects.update(decision="reject")
    reviewer.delete()
    assert list(Decision.objects.values_list("user_name", "decision")) == [("reviewer", "approve")]
