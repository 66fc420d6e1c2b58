"""Approvals and side effects across a real SIGKILL. Each start is slow, so runs share one."""

import json

from runs.actions import settle_call
from runs.log.parts import ApprovalPart
from tests.approvals.outcomes import next_approval, run_out_of_time, statuses
from tests.support.provider import Hold, call, say
from tests.support.runs import decide, start, state_of, tools, until, wait_for

# While the file `stall-NAME` exists, that point is announced in `reached-NAME` and never passed.
BANK = """
    import json
    import time
    from pathlib import Path

    from pydantic_ai import Agent
    from runs.tools import current_call, policy

    agent = Agent(name="test")
    here = Path(__file__).parent

    def reach(point):
        if (here / f"stall-{point}").exists():
            (here / f"reached-{point}").touch()
            time.sleep(600)

    def preview(to):
        reach(f"{to}-plan")
        return f"Pay {to}, who has {'been' if (here / to).exists() else 'not been'} paid"

    def transfer(to: str, cents: int) -> str:
        with (here / to).open("a") as account:
            print(json.dumps([cents, current_call().idempotency_key]), file=account)
        reach(f"{to}-effect")
        return "Paid"

    for name, idempotent in [("pay", False), ("pay_once", True)]:
        rules = policy(approval="reviewer", preview=preview, idempotent=idempotent)
        agent.tool_plain(name=name, metadata=rules)(transfer)
"""


def payments(folder, to):
    account = folder / to
    return list(map(json.loads, account.read_text().splitlines())) if account.exists() else []


def ask(provider, owner, to, tool="pay"):
    provider.script(call(tool, to=to, cents=1), say("Done."))
    run = start(owner)
    return run, next_approval(run)


def greedy(request):
    """A model that would propose far more, if it were asked again."""
    has_result = request["messages"][-1]["role"] == "tool"
    return say("Done.") if has_result else call("pay", to="waiting", cents=82_000)


def test_a_kill_at_any_point_changes_no_plan_and_repeats_no_effect_silently(
    serve, provider, tmp_path, owner, reviewer
):
    server = serve(BANK)
    waiting, waiting_approval = ask(provider, owner, "waiting")
    lapsing, lapsing_approval = ask(provider, owner, "lapsing")
    before, before_approval = ask(provider, owner, "before")
    during, during_approval = ask(provider, owner, "during")
    keyed, keyed_approval = ask(provider, owner, "keyed", "pay_once")
    after, after_approval = ask(provider, owner, "after")

    points = ["before-plan", "during-effect", "keyed-effect"]
    for point in points:
        (tmp_path / f"stall-{point}").touch()
    provider.script([answering := Hold()])
    for approval in (before_approval, during_approval, keyed_approval, after_approval):
        decide(approval, reviewer)
    until(lambda: all((tmp_path / f"reached-{point}").exists() for point in points))
    until(answering.reached.is_set)
    server.kill()

    assert payments(tmp_path, "before") == []
    for point in points:
        (tmp_path / f"stall-{point}").unlink()
    run_out_of_time(keyed_approval)
    run_out_of_time(lapsing_approval)
    provider.script(greedy)
    server.start()

    # Killed while waiting: the same plan is still there, and only it runs.
    assert state_of(waiting).all(ApprovalPart) == [waiting_approval]
    decide(waiting_approval, reviewer)
    wait_for(waiting, "completed")
    assert payments(tmp_path, "waiting") == [[1, waiting_approval.plan.call_id]]

    # Its time ran out while no server was up.
    wait_for(lapsing, "completed")
    assert (statuses(lapsing), payments(tmp_path, "lapsing")) == (["expired"], [])

    # Killed before the tool started, or after its result was recorded: it ran exactly once.
    for run, name in [(before, "before"), (after, "after")]:
        assert tools(wait_for(run, "completed")) == [("pay", "completed")]
        assert len(payments(tmp_path, name)) == 1

    # Idempotent: finished under the same key, though it changed its target and its plan expired.
    assert tools(wait_for(keyed, "completed")) == [("pay_once", "completed")]
    assert payments(tmp_path, "keyed") == [[1, keyed_approval.plan.call_id]] * 2

    # Killed between the effect and its record: only a person can say what happened.
    [unknown] = wait_for(during, "waiting").effects
    assert (unknown.status, unknown.cause) == ("unknown", "crash")
    settle_call(during.id, unknown.id, happened=True, actor=reviewer)
    wait_for(during, "completed")
    assert payments(tmp_path, "during") == [[1, unknown.idempotency_key]]

    # Nobody was asked twice.
    assert [statuses(run) for run in (waiting, before, during, keyed, after)] == [["approved"]] * 5
