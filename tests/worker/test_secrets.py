"""A secret argument stays out of the log, whichever way a tool spells it out."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr
from pydantic_ai import ToolFailed

from runs.tools import current_call, notice, policy
from tests.support.provider import call, say
from tests.support.runs import decide, pending, start, tools, wait_for

pytestmark = pytest.mark.usefixtures("worker")

PIN = "hunter-4711"


def on_record(run):
    events = run.events.values_list("data", flat=True)
    return " ".join([*events, *run.traces.values_list("text", flat=True)])


def test_a_secret_is_hidden_in_the_reason_for_a_withdrawal(agent, provider, owner):
    previews = ["Unlock"]

    def preview(pin):
        if not previews:
            raise ToolFailed(f"{pin} is no longer valid.\0")
        return previews.pop()

    @agent.tool_plain(metadata=policy(secret=["pin"], preview=preview))
    def unlock(pin: str) -> None: ...

    provider.script(call("unlock", pin=PIN), say("Done."))
    run = start(owner)
    decide(pending(wait_for(run, "waiting"))[0], owner)
    assert tools(wait_for(run, "completed")) == [("unlock", "failed")]
    assert PIN not in on_record(run)


def test_a_secret_is_hidden_in_a_question_and_a_notice(agent, provider, owner):
    @agent.tool_plain(metadata=policy(read_only=True, secret=["pin"]))
    def unlock(pin: str) -> str | None:
        notice(f"Trying {pin}.")
        return current_call().ask(f"Use {pin}?", [f"Use {pin}", "No"])

    provider.script(call("unlock", pin=PIN))
    run = start(owner)
    wait_for(run, "waiting")
    assert "Use [hidden]?" in on_record(run)
    assert PIN not in on_record(run)


def test_a_secret_is_hidden_when_the_model_knows_it_by_an_alias(agent, provider, owner):
    used = []

    @agent.tool_plain(metadata=policy(secret=["doorPin"]))
    def unlock(door: int, pin: Annotated[str, Field(alias="doorPin")]) -> None:
        used.append((door, pin))

    provider.script(call("unlock", door=1, doorPin=PIN), say("Done."))
    run = start(owner)
    [approval] = pending(wait_for(run, "waiting"))
    decide(approval, owner, "edit", arguments={"door": 2, "doorPin": "another"})
    wait_for(run, "completed")
    assert PIN not in on_record(run)
    assert used == [(2, PIN)]


def test_a_secret_as_short_as_a_letter_leaves_the_plan_whole(agent, provider, owner):
    @agent.tool_plain(metadata=policy(secret=["pin"]))
    def unlock(pin: str) -> None: ...

    provider.script(call("unlock", pin="t"), say("Done."))
    state = wait_for(start(owner), lambda state: state.status in ("waiting", "completed"))
    assert [approval.plan.preview.action for approval in pending(state)] == ["Unlock"]


def test_a_validator_that_breaks_fails_its_call_and_tells_no_secret(agent, provider, owner):
    @agent.tool_plain(metadata=policy(secret=["pin"]))
    def unlock(pin: Annotated[str, AfterValidator(lambda pin: {}[pin])]) -> None: ...

    provider.script(call("unlock", pin=PIN), say("Done."))
    run = start(owner)
    state = wait_for(run, lambda state: state.at_rest)
    assert PIN not in on_record(run)
    assert "KeyError" in run.traces.get().text
    assert (state.status, tools(state)) == ("completed", [("unlock", "failed")])


@pytest.mark.parametrize("fault", [ValueError, KeyError])
def test_a_validator_that_quotes_a_secret_type_tells_no_secret(agent, provider, owner, fault):
    def refuse(pin):
        raise fault(f"{pin.get_secret_value()} is wrong")

    class Lock(BaseModel):
        pins: list[Annotated[SecretStr, AfterValidator(refuse)]]
        inner: "Lock | None" = None

    @agent.tool_plain
    def unlock(door: int, lock: Lock | None) -> None: ...

    provider.script(call("unlock", door=1, lock={"pins": [PIN * 200]}), say("Done."))
    run = start(owner)
    assert tools(wait_for(run, "completed")) == [("unlock", "failed")]
    assert "[hidden] is wrong" in on_record(run)
    assert PIN not in on_record(run)
