"""Compares the server's CPU per token over SSE, the AI SDK and AG-UI, then times the endpoints.

Run `python -m tests.benchmarks.api`. It starts `serve` on a temporary data folder. The protocols
take turns over several rounds, so that other load on the machine touches them alike.
"""

import asyncio
import os
import statistics
import time
from pathlib import Path
from uuid import uuid4

import aiohttp
import django
import psutil

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.conf import settings  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402

from runs.models import Conversation, Run  # noqa: E402
from tests.api.support import Api  # noqa: E402
from tests.support.processes import Server  # noqa: E402
from tests.support.provider import Provider, say  # noqa: E402

STREAMS = 30
TOKENS = 500
TOKENS_A_SECOND = 50
ROUNDS = 3
REQUESTS = 50


async def sse(http):
    async with http.post("runs", json={"agent": "bench", "prompt": "Go"}) as response:
        return await http.get(f"runs/{(await response.json())['id']}/stream")


async def ai_sdk(http):
    message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
    return await http.post("ai-sdk/bench", json={"id": uuid4().hex, "messages": [message]})


async def ag_ui(http):
    message = {"id": "1", "role": "user", "content": "Go"}
    body = {"threadId": uuid4().hex, "runId": "1", "messages": [message]}
    return await http.post("ag-ui/bench", json=body)


async def read_streams(api, open_stream):
    """The mean size of a stream, in bytes."""

    async def read(http):
        body = await (await open_stream(http)).read()
        assert body.count(b"word") >= TOKENS, body[-300:]
        return len(body)

    headers = {"Authorization": f"Bearer {api.token}"}
    async with aiohttp.ClientSession(str(api.base_url), headers=headers) as http:
        return statistics.mean(await asyncio.gather(*(read(http) for _ in range(STREAMS))))


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def compare_protocols(api, process):
    costs = {sse: [], ai_sdk: [], ag_ui: []}
    sizes = {}
    for _ in range(ROUNDS):
        for protocol, rounds in costs.items():
            before = cpu_seconds(process)
            sizes[protocol] = asyncio.run(read_streams(api, protocol))
            rounds.append((cpu_seconds(process) - before) * 1e6 / STREAMS / TOKENS)
    for protocol, rounds in costs.items():
        cost = statistics.median(rounds)
        print(
            f"{protocol.__name__:7} {cost:5.0f} µs a token ({min(rounds):.0f}-{max(rounds):.0f}), "
            f"{cost / statistics.median(costs[sse]):.2f} of SSE, "
            f"{sizes[protocol] / TOKENS:.0f} bytes a token"
        )


def time_endpoints(api, process):
    run = Run.objects.filter(last_seq__gt=0).latest("last_seq")
    print(f"With {Run.objects.count():,} runs, one of {run.last_seq} events:")
    of_run = [f"/runs/{run.id}{tail}" for tail in ("", "/events", "/stream")]
    lists = ["/runs", "/runs?status=failed", "/conversations", "/approvals", "/agents"]
    for path in [*of_run, *lists, "/ai-sdk/bench/idle/stream"]:
        seconds = []
        before = cpu_seconds(process)
        for _ in range(REQUESTS):
            started = time.perf_counter()
            api.get(path).raise_for_status()
            seconds.append(time.perf_counter() - started)
        cpu = (cpu_seconds(process) - before) / REQUESTS
        name = path.replace(str(run.id), "ID")
        print(f"  {statistics.median(seconds) * 1000:6.1f} ms, {cpu * 1000:5.1f} ms of CPU  {name}")


def add_history(user, count):
    conversations = Conversation.objects.bulk_create(
        Conversation(user=user, agent="bench", title="Old") for _ in range(count)
    )
    Run.objects.bulk_create(
        Run(conversation=conversation, number=1, user=user, agent="bench", status="completed")
        for conversation in conversations
    )


def main():
    folder = Path(settings.COUNTERSIGN_DATA_DIR)
    (folder / "bot.py").write_text("from pydantic_ai import Agent\nbench = Agent()")
    provider = Provider()
    environment = {
        "COUNTERSIGN_AGENTS": "bot:bench",
        "COUNTERSIGN_MODEL": "openai-chat:test",
        "COUNTERSIGN_MAX_ACTIVE_RUNS": str(STREAMS),
        "OPENAI_BASE_URL": provider.url,
    }
    server = Server(folder, environment).start()
    try:
        user = User.objects.create_user("member")
        api = Api(server.url, user)
        api.reach(api.start(agent="bench"), "completed")  # the first run pays for imports
        provider.script(say(*["word ", 1 / TOKENS_A_SECOND] * TOKENS))
        process = psutil.Process(server.popen.pid)
        compare_protocols(api, process)
        time_endpoints(api, process)
        add_history(user, 50_000)
        time_endpoints(api, process)
    finally:
        server.kill()


if __name__ == "__main__":
    main()
