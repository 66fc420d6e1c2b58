from datetime import timedelta

import pytest
from django.utils import timezone

from runs.audit.prune import DELTAS, prune, prune_old_runs
from runs.log import events
from runs.log.append import locked
from runs.log.read import CHAINED, read_state
from runs.models import Event, Run
from tests.audit.history import answered, clock, command, complete, running, say
from tests.support.runs import messages, state_of

pytestmark = pytest.mark.django_db


def test_a_pruned_run_looks_and_verifies_the_same(run, staff, tmp_path):
    def looks():
        frame = staff.get(f"/audit/runs/{run.id}/replay/", headers={"HX-Request": "true"})
        return read_state(run), list(CHAINED.values()), frame.text

    before = looks()
    assert command("prune", "--days", 0) == (True, "Dropped 3 text deltas.\n")
    assert Run.objects.get().pruned_seq == 15
    assert looks() == before
    command("export", tmp_path / "all.jsonl")
    assert command("verify")[0]
    assert command("verify", tmp_path / "all.jsonl")[0]


def test_pruning_is_no_cover_for_another_missing_event(run):
    command("prune", "--days", 0)
    Event.objects.filter(seq=7).delete()
    assert "event 7" in command("verify")[1]


def test_only_runs_that_ended_long_enough_ago_are_pruned(owner, settings):
    with clock(timezone.now() - timedelta(days=31)):
        old = answered(owner)
        with running(owner) as waiting:
            say(waiting, "May I?")
            waiting.append(events.RunWaiting())
    recent = answered(owner)
    prune_old_runs()
    assert DELTAS.filter(run=old).exists()
    settings.COUNTERSIGN_PRUNE_DAYS = 30
    prune_old_runs()
    assert {delta.run_id for delta in DELTAS.all()} == {waiting.run.id, recent.id}


def test_a_failed_run_is_pruned_and_again_after_its_retry(owner):
    with running(owner) as log:
        say(log, "First ", "try.")
        log.append(events.RunFailed(code="provider_error", message="Down.", retryable=True))
    assert prune(0) == 2
    with locked(log.run.id) as log:
        log.append(events.RunResumed(reason="retry"), actor=owner)
        say(log, "Second try.")
    assert prune(0) == 0
    assert command("verify")[0]
    with locked(log.run.id) as log:
        complete(log)
    assert prune(0) == 1
    assert command("verify")[0]
    assert [text for _status, text in messages(state_of(log.run))] == ["First try.", "Second try."]


def test_a_negative_age_is_refused(run):
    assert "between 0 and" in command("prune", "--days=-1")[1]
    assert DELTAS.count() == 3
