"""Workers that are slow, frozen, killed or shut down."""

import signal

import pytest
from django.db import OperationalError, connection, transaction
from procrastinate.contrib.django.models import ProcrastinateJob

from runs import actions
from runs.log.parts import ToolPart
from runs.models import Run
from tests.deployment.invariants import violations
from tests.support.provider import call, say
from tests.support.runs import decide, pending, start, state_of, tools, until, wait_for


def start_paying(cluster, provider, owner, reviewer, seconds):
    """A run that is inside its tool, and the worker that is executing it."""
    before = len(cluster.effects())
    provider.script(call("pay", cents=5, seconds=seconds), say("Paid."))
    run = start(owner)
    decide(pending(wait_for(run, "waiting"))[0], reviewer)
    (effect,) = until(lambda: cluster.effects()[before:])
    return run, next(worker for worker in cluster.workers if worker.popen.pid == effect["pid"])


def freeze_past_takeover(cluster, provider, owner, reviewer):
    """The frozen worker wakes with its tool's result, after the other has taken the run."""
    run, worker = start_paying(cluster, provider, owner, reviewer, seconds=2)
    worker.signal(signal.SIGSTOP)
    (tool,) = wait_for(run, lambda state: tools(state) == [("pay", "unknown")]).all(ToolPart)
    worker.signal(signal.SIGCONT)
    until(
        lambda: "no longer holds" in worker.output or tools(state_of(run)) != [("pay", "unknown")]
    )
    return run, tool


def test_a_slow_worker_keeps_its_run_and_a_frozen_one_writes_nothing(
    cluster, provider, owner, reviewer
):
    cluster.start(workers=2)
    slow, _ = start_paying(cluster, provider, owner, reviewer, seconds=3 * cluster.takeover + 0.5)
    epoch = Run.objects.get(id=slow.id).epoch
    assert tools(wait_for(slow, "completed")) == [("pay", "completed")]
    assert Run.objects.get(id=slow.id).epoch == epoch

    frozen, tool = freeze_past_takeover(cluster, provider, owner, reviewer)
    actions.settle_call(frozen.id, tool.id, happened=True, actor=reviewer)
    wait_for(frozen, "completed")

    handed_over, worker = start_paying(cluster, provider, owner, reviewer, seconds=1)
    assert worker.stop() == 0
    assert tools(wait_for(handed_over, "completed")) == [("pay", "completed")]
    assert len(cluster.effects()) == 3
    assert violations(cluster.effects()) == []


def test_the_checks_catch_a_cluster_without_the_fence(cluster, provider, owner, reviewer):
    cluster.start(workers=2, WITHOUT_FENCE="1")
    freeze_past_takeover(cluster, provider, owner, reviewer)
    assert any("a replaced worker wrote tool.completed" in v for v in violations(cluster.effects()))


def test_a_job_is_enqueued_in_the_transaction_of_its_event(cluster, owner):
    with transaction.atomic():
        run = start(owner)
        assert ProcrastinateJob.objects.filter(args__run_id=str(run.id)).count() == 1
        transaction.set_rollback(True)
    assert not ProcrastinateJob.objects.filter(args__run_id=str(run.id)).exists()


def test_a_database_fault_while_enqueuing_is_reported_like_any_other(cluster, owner):
    def fail_on_jobs(execute, sql, *rest):
        if "procrastinate" in sql:
            raise OperationalError("the connection was lost")
        return execute(sql, *rest)

    with connection.execute_wrapper(fail_on_jobs), pytest.raises(OperationalError):
        start(owner)
    assert not Run.objects.exists()
