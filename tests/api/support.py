"""An HTTP client for the real server, and an agent whose model follows a script."""

import asyncio
import json
import threading
from contextlib import contextmanager

import httpx2
from pydantic_ai import Agent
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from runs.api.tokens import create_token
from runs.tools import OutcomeUnknown, Preview, current_call, policy
from tests.support.runs import wait_for


class Api(httpx2.Client):
    def __init__(self, url, user):
        self.token = create_token(user, "test")
        headers = {"Authorization": f"Bearer {self.token}"}
        super().__init__(base_url=f"{url}/api", headers=headers, timeout=20, verify=False)

    def start(self, prompt="Hello", agent="shop", **body):
        response = self.post("/runs", json={"agent": agent, "prompt": prompt, **body})
        assert response.status_code == 201, response.text
        return response.json()

    def reach(self, run, status):
        """The run's snapshot, once it has this status."""

        def reached():
            snapshot = self.get(f"/runs/{run['id']}").json()
            return snapshot if snapshot["status"] == status else None

        return wait_for(reached)

    def decide(self, approval, decision="approve", **body):
        body = {"decision": decision, "plan_hash": approval["plan_hash"], **body}
        return self.post(f"/approvals/{approval['id']}/decision", json=body)

    def pending(self):
        return wait_for(lambda: self.get("/approvals").json()["approvals"])

    @contextmanager
    def events(self, run, **options):
        with self.stream("GET", f"/runs/{run['id']}/stream", **options) as response:
            assert response.headers["content-type"] == "text/event-stream"
            yield (json.loads(line[6:]) for line in response.iter_lines() if line[:6] == "data: ")

    def all_events(self, run, **options):
        with self.events(run, **options) as events:
            return list(events)


def part(snapshot, kind):
    return [part for part in snapshot["parts"] if part["type"] == kind][-1]


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


def call(name, **arguments):
    return DeltaToolCall(name=name, json_args=json.dumps(arguments))


class Script:
    """Each step answers one request: with texts, calls, `hold` or an exception, in order."""

    def __init__(self):
        self.steps = []
        self.requests = []
        self.hold = threading.Event()
        self.effects = []
        self.model = FunctionModel(stream_function=self._stream)

    async def _stream(self, messages, info):
        self.requests.append(messages)
        self.offered = [tool.name for tool in info.function_tools]
        for index, item in enumerate(self.steps.pop(0) if self.steps else ["Done."]):
            if isinstance(item, Exception):
                raise item
            if item is self.hold:
                while not self.hold.is_set():  # noqa: ASYNC110  (the test's thread sets it)
                    await asyncio.sleep(0.01)
            else:
                yield item if isinstance(item, str) else {index: item}


def shop_agent(script):
    agent = Agent(script.model, name="shop")

    @agent.tool_plain(metadata=policy(read_only=True))
    def look_up(item: str) -> dict:
        current_call().cite("Catalogue", "https://example.com/catalogue")
        current_call().cite("Price list")
        return {"item": item, "note": None}

    @agent.tool_plain(
        metadata=policy(
            preview=lambda item: Preview(action=f"Order {item}"),
            undo=lambda item: script.effects.append(f"returned {item}"),
        )
    )
    def order(item: str) -> str:
        script.effects.append(f"ordered {item}")
        return "ordered"

    @agent.tool_plain(metadata=policy(approval="reviewer"))
    def refund(cents: int) -> str:
        script.effects.append(f"refunded {cents}")
        return "refunded"

    @agent.tool_plain(metadata=policy(read_only=True))
    def ask_colour() -> str | None:
        return current_call().ask("Which colour?", ["red", "blue"])

    @agent.tool_plain(metadata=policy(read_only=True))
    def export() -> str:
        return current_call().artifact("价格.html", b"<b>" * 200_000)

    @agent.tool_plain(metadata=policy(approval="none"))
    def wire_money() -> str:
        raise OutcomeUnknown

    return agent
