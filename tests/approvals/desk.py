"""An agent that pays people, and a record of what it really did."""

import json
from dataclasses import dataclass, field
from uuid import uuid4

from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from runs.tools import Preview, current_call, policy
from tests.support.runs import pending, start, wait_for

# Up to SMALL the requester confirms a payment. Above LARGE it needs two reviewers, else one.
SMALL, LARGE = 100, 10_000


async def obey(messages, info):
    """A model that makes the calls that its prompt lists, and then quotes their results."""
    last = messages[-1].parts
    if last[-1].part_kind == "user-prompt":
        yield {
            index: DeltaToolCall(name, json.dumps(arguments), tool_call_id=str(uuid4()))
            for index, (name, arguments) in enumerate(json.loads(last[-1].content))
        }
    else:
        yield " | ".join(str(part.content) for part in last)


@dataclass
class Desk:
    agent: Agent
    paid: list = field(default_factory=list)
    accounts: dict = field(default_factory=dict)

    def __post_init__(self):
        @self.agent.tool_plain(
            metadata=policy(
                approval=lambda cents: "requester" if cents <= SMALL else "reviewer",
                quorum=lambda cents: 2 if cents > LARGE else 1,
                preview=self.preview,
                secret=["pin"],
                undo=lambda to, cents: self.paid.append((to, -cents)),
            )
        )
        def pay(to: str, cents: int, pin: str = "no pin given") -> str:
            self.paid.append((to, cents))
            self.last_call, self.last_pin = current_call(), pin
            return f"Paid {to}"

    def preview(self, to, cents):
        return Preview(
            action=f"Pay {to}",
            target=f"Account {self.accounts.get(to, 1)}",
            impact=f"{cents / 100:.2f} EUR leaves the company's account",
        )

    def run(self, user, *calls):
        return start(user, json.dumps(calls), self.agent.name)

    def request(self, user, tool, /, **arguments):
        """Start a run that makes this call. Returns the run and its pending approval."""
        run = self.run(user, (tool, arguments))
        [approval] = pending(wait_for(run, "waiting"))
        return run, approval

    def ask(self, user, cents=500, to="landlord", **arguments):
        return self.request(user, "pay", to=to, cents=cents, **arguments)


def new_desk():
    return Desk(Agent(FunctionModel(stream_function=obey), name="desk"))
