import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from threading import Barrier

from django.db import connection

from approvals.expiry import expire_overdue
from approvals.models import Approval, Decision
from runs.actions import cancel_run
from runs.refusals import Conflict
from tests.approvals.desk import LARGE
from tests.approvals.outcomes import answer, run_out_of_time, statuses
from tests.support.runs import decide, event_types, tools, wait_for


def race(contenders, stagger=0.0):
    """Run each on a thread and connection of its own. Returns which of them were accepted."""
    line = Barrier(len(contenders))

    def compete(place, contender):
        line.wait()
        time.sleep(place * stagger)
        try:
            contender()
        except Conflict:
            return False
        finally:
            connection.close()
        return True

    with ThreadPoolExecutor(len(contenders)) as threads:
        return list(threads.map(compete, range(len(contenders)), contenders))


def expire(approval):
    run_out_of_time(approval)
    expire_overdue()


def test_of_approve_reject_stop_and_expiry_one_wins(desk, owner, reviewer, second_reviewer):
    for number, order in enumerate(permutations(["approve", "reject", "stop", "expire"])):
        desk.paid.clear()
        run, approval = desk.ask(owner)
        moves = {
            "approve": partial(decide, approval, reviewer),
            "reject": partial(decide, approval, second_reviewer, "reject"),
            "stop": partial(cancel_run, run.id, actor=owner),
            "expire": partial(expire, approval),
        }
        results = race([moves[name] for name in order], stagger=[0, 0.003, 0.025][number % 3])
        accepted = dict(zip(order, results, strict=True))
        state = wait_for(run, lambda state: state.at_rest)
        [status] = statuses(run)

        assert state.status in ("completed", "cancelled")
        assert not (accepted["approve"] and accepted["reject"])
        assert (status == "rejected") == accepted["reject"]
        assert Approval.objects.get(id=approval.id).status == status
        if status == "approved":
            assert accepted["approve"]
            assert (tools(state), len(desk.paid)) == ([("pay", "completed")], 1)
        else:
            assert (tools(state), desk.paid) == ([("pay", "denied")], [])


def test_twenty_simultaneous_approvals_sign_twice_and_run_once(
    desk, owner, reviewer, second_reviewer
):
    run, approval = desk.ask(owner, LARGE + 1)
    assert all(race([partial(decide, approval, user) for user in [reviewer, second_reviewer] * 10]))
    answer(run)
    assert Decision.objects.count() == event_types(run).count("approval.voted") == 2
    assert len(desk.paid) == 1


def test_of_two_simultaneous_edits_one_makes_the_next_plan(desk, owner, reviewer, second_reviewer):
    run, approval = desk.ask(owner)
    editors = [reviewer, second_reviewer]
    accepted = race(
        [partial(decide, approval, user, "edit", arguments={"to": str(user)}) for user in editors]
    )
    assert sorted(accepted) == [False, True]
    decide(Approval.objects.get(status="pending"), owner)
    answer(run)
    assert desk.paid == [(str(editors[accepted.index(True)]), 500)]
