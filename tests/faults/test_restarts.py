"""A real server, ended by real signals."""

import signal

from runs import actions
from runs.log.parts import ApprovalPart
from tests.support.provider import Hold, call, say
from tests.support.runs import messages, pending, start, state_of, tools, until, wait_for

BOT = """
    import os, time
    from pathlib import Path
    from pydantic_ai import Agent
    from runs.tools import policy

    agent = Agent(name="test")

    @agent.tool_plain(metadata=policy(approval="none"))
    def slow() -> str:
        while not Path("go").exists():
            time.sleep(0.01)
        with Path("effects").open("a") as file:
            file.write("once")
        return "finished"

    @agent.tool_plain(metadata=policy(read_only=True))
    def poison() -> str:
        os._exit(9)

    @agent.tool_plain
    def pay(cents: int) -> str:
        return "paid"
"""


def test_after_sigkill_a_cut_answer_is_generated_again_and_a_gone_tool_is_withdrawn(
    serve, provider, owner
):
    server = serve(BOT)
    provider.script(call("pay", cents=1), say("Half", Hold()), say("Whole."))
    waiting = start(owner)
    assert pending(wait_for(waiting, "waiting"))
    streaming = start(owner)
    wait_for(streaming, messages)
    (server.folder / "bot.py").write_text(
        (server.folder / "bot.py").read_text().replace("pay", "charge")
    )
    server.restart()
    assert messages(wait_for(streaming, "completed")) == [
        ("interrupted", "Half"),
        ("completed", "Whole."),
    ]
    (approval,) = wait_for(waiting, "completed").all(ApprovalPart)
    assert approval.status == "withdrawn"
    assert "pay" in approval.reason


def test_sigterm_finishes_a_begun_tool_and_the_next_start_goes_on(serve, provider, owner):
    server = serve(BOT)
    provider.script(call("slow"), say("Half", Hold()), say("Done."))
    in_tool = start(owner)
    wait_for(in_tool, lambda state: tools(state) == [("slow", "running")])
    streaming = start(owner)
    wait_for(streaming, messages)
    server.signal(signal.SIGTERM)
    wait_for(streaming, lambda state: messages(state) == [("interrupted", "Half")])
    assert server.alive
    (server.folder / "go").touch()
    assert server.wait() == 0
    assert "Traceback" not in server.output
    assert tools(state_of(in_tool)) == [("slow", "completed")]
    server.start()
    wait_for(in_tool, "completed")
    wait_for(streaming, "completed")
    assert (server.folder / "effects").read_text() == "once"


def test_a_run_that_always_crashes_its_worker_fails_visibly_and_alone(serve, provider, owner):
    hold = Hold()
    provider.script(
        lambda request: (
            call("poison")
            if request["messages"][0]["content"] == "Crash."
            else say("Still", hold, " here.")
        )
    )
    server = serve(BOT)
    bystander = start(owner)
    wait_for(bystander, messages)
    poisoned = start(owner, "Crash.")
    for _ in range(3):
        until(lambda: not server.alive)
        server.spawn()
    assert wait_for(poisoned, "failed").problem.code == "worker_crashed"
    hold.set()
    assert messages(wait_for(bystander, "completed"))[-1] == ("completed", "Still here.")


def test_a_crash_while_stopping_records_the_unknown_outcome_and_then_cancels(
    serve, provider, owner
):
    server = serve(BOT)
    provider.script(call("slow"))
    run = start(owner)
    wait_for(run, lambda state: tools(state) == [("slow", "running")])
    actions.cancel_run(run.id, actor=owner)
    server.restart()
    assert tools(wait_for(run, "cancelled")) == [("slow", "unknown")]
