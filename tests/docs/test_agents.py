"""What docs/agents.md promises about an ordinary pydantic-ai agent."""

import inspect
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    FunctionToolset,
    ModelRetry,
    RunContext,
)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from runs.log.parts import DataPart
from runs.tools import Call, policy, setup
from tests.support.provider import call, say
from tests.support.runs import decide, messages, pending, start, tools, wait_for

PAGE = Path(__file__).parents[2] / "docs" / "agents.md"


def test_the_page_names_everything_public():
    options = {*inspect.signature(policy).parameters, *inspect.signature(setup).parameters}
    members = {name for name in [*dir(Call), *Call.__annotations__] if not name.startswith("_")}
    named = set(re.findall(r"`(\w+)", PAGE.read_text()))
    assert (options | members) - {"misspelt", "agent"} - named == set()


def test_an_agent_keeps_its_own_model_and_instructions(worker, owner, provider, use_agent):
    model = OpenAIChatModel("own", provider=OpenAIProvider(base_url=provider.url, api_key="key"))
    use_agent(Agent(model, instructions="Be brief."))
    assert messages(wait_for(start(owner), "completed")) == [("completed", "Hello.")]
    [request] = provider.requests
    assert (request["model"], request["messages"][0]["content"]) == ("own", "Be brief.")


@dataclass
class Account:
    email: str


def test_dependencies_are_built_for_each_user(worker, owner, teammate, provider, use_agent):
    agent = Agent(name="test", deps_type=Account)

    @agent.tool(metadata=policy(read_only=True))
    def whoami(ctx: RunContext[Account]) -> str:
        return ctx.deps.email

    setup(agent, deps=lambda user: Account(user.email))
    use_agent(agent)
    for user in (owner, teammate):
        provider.script(call("whoami"), say("Done."))
        wait_for(start(user), "completed")
        assert provider.results() == [user.email]


def test_a_tool_of_a_wrapped_toolset_waits_for_confirmation(worker, owner, provider, use_agent):
    done = []

    def reboot(host: str) -> None:
        done.append(host)

    use_agent(Agent(toolsets=[FunctionToolset([reboot]).prefixed("ops")]))
    provider.script(call("ops_reboot", host="web"), say("Done."))
    run = start(owner)
    [approval] = pending(wait_for(run, pending))
    assert done == []
    decide(approval, owner)
    wait_for(run, "completed")
    assert done == ["web"]


def test_a_toolsets_policy_covers_its_tools(worker, owner, provider, use_agent):
    def uptime() -> int:
        return 7

    use_agent(Agent(toolsets=[FunctionToolset([uptime]).with_metadata(**policy(read_only=True))]))
    provider.script(call("uptime"), say("Done."))
    assert tools(wait_for(start(owner), "completed")) == [("uptime", "completed")]


@pytest.mark.parametrize("output_type", [str, [str, DeferredToolRequests]])
@pytest.mark.parametrize("how", ["declared", "raised", "wrapped"])
def test_pydantic_ais_own_approval_asks_once(worker, owner, provider, use_agent, how, output_type):
    done = []

    def delete(ctx: RunContext[None], path: str) -> None:
        if how == "raised" and not ctx.tool_call_approved:
            raise ApprovalRequired
        done.append(path)

    toolset = FunctionToolset([delete], requires_approval=how == "declared")
    toolset = toolset.approval_required() if how == "wrapped" else toolset
    use_agent(Agent(toolsets=[toolset], output_type=output_type))
    provider.script(call("delete", path="a"), say("Done."))
    run = start(owner)
    [approval] = pending(wait_for(run, pending))
    assert done == []
    decide(approval, owner)
    assert messages(wait_for(run, "completed"))[-1][1] == "Done."
    assert done == ["a"]


class Ticket(BaseModel):
    priority: int


def test_structured_output_is_validated_and_shown(worker, owner, provider, use_agent):
    agent = use_agent(Agent(output_type=Ticket))

    @agent.output_validator
    def at_most_three(ticket: Ticket) -> Ticket:
        if ticket.priority > 3:
            raise ModelRetry("At most 3.")
        return ticket

    provider.script(call("final_result", priority=9), call("final_result", priority=2))
    run = start(owner)
    [output] = wait_for(run, "completed").all(DataPart)
    assert (output.name, output.value) == ("output", {"priority": 2})
    wait_for(start(owner, conversation_id=run.conversation_id), "completed")


def send(text: str) -> str:
    return text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"deps_type": Account}, "deps="),
        ({"output_type": send}, "output function 'send'"),
        ({"toolsets": [FunctionToolset([send], metadata=policy(quorum=2))]}, "tool 'send'"),
    ],
)
def test_an_agent_that_cannot_run_safely_is_refused_with_the_cause(use_agent, options, cause):
    with pytest.raises(ImproperlyConfigured, match=cause):
        use_agent(Agent(**options))
