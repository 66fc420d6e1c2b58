"""Clients that follow gated runs through the API, while processes and services fail around them."""

import asyncio
import json
import signal
from collections import Counter
from random import Random

import aiohttp

from runs.log.events import Event
from runs.log.fold import apply
from runs.log.parts import RunState, ToolPart
from tests.support.provider import call, say, text
from tests.support.runs import pending

ANSWER = [f"word{number} " for number in range(30)]
CLIENTS_AT_ONCE = 20
SECONDS_PER_RUN = 240
NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError)


def model(request):
    """Pays once, and then answers slowly enough for faults to land in mid-answer."""
    if request["messages"][-1]["role"] == "user":
        cents = int(request["messages"][-1]["content"])
        return [text("Paying."), *call("pay", cents=cents, seconds=0.5)]
    return say(*(step for word in ANSWER for step in (word, 0.04)))


class Client:
    """One member's run, and the reviewer who answers it. It reconnects from its cursor."""

    def __init__(self, storm, number):
        self.storm, self.number = storm, number
        self.random = Random(f"{storm.seed} {number}")
        self.stops_at = self.random.randint(3, 25) if self.random.random() < 0.1 else None
        self.decision = "approve" if self.random.random() < 0.9 else "reject"
        self.seen, self.state, self.stream = [], None, None

    async def run(self):
        body = {"agent": "test", "prompt": str(self.number)}
        started = await self._post("runs", "owner", body, {"Idempotency-Key": str(self.number)})
        self.state = RunState(id=started["id"])
        # Read once more after the end, where a refused decision or a settlement is still logged.
        has_ended = False
        while not has_ended:
            try:
                was_over = self.state.status in ("completed", "cancelled")
                await self._follow()
                has_ended = was_over
            except NETWORK_ERRORS:
                await asyncio.sleep(0.2)

    async def _follow(self):
        url = self._url(f"runs/{self.state.id}/stream?after={self.state.last_seq}")
        async with self.storm.http.get(url, headers=self.storm.headers["owner"]) as self.stream:
            self.stream.raise_for_status()
            async for line in self.stream.content:
                if line.startswith(b"data:") and line.endswith(b"\n"):
                    self.seen.append(json.loads(line[5:]))
                    apply(self.state, Event.from_json(self.seen[-1]))  # refuses a gap or a repeat
                    await self._react(self.seen[-1]["type"])

    async def _react(self, kind):
        run = f"runs/{self.state.id}"
        if self.state.last_seq == self.stops_at:
            await self._post(f"{run}/cancel", "owner")
        if kind == "approval.required":
            (approval,) = pending(self.state)
            body = {
                "decision": self.decision,
                "plan_hash": approval.plan_hash,
                "reason": "Checked.",
            }
            await self._post(f"approvals/{approval.id}/decision", "reviewer", body)
        elif kind == "tool.unknown":
            (tool,) = [tool for tool in self.state.all(ToolPart) if tool.status == "unknown"]
            happened = any(effect["key"] == tool.id for effect in self.storm.cluster.effects())
            await self._post(f"{run}/calls/{tool.id}/settle", "reviewer", {"happened": happened})
        elif kind == "run.failed":
            await self._post(f"{run}/retry", "owner")

    async def _post(self, path, who, body=None, headers=None):
        """Repeat until some web process answers. A conflict means that it has been done."""
        headers = self.storm.headers[who] | (headers or {})
        while True:
            try:
                async with self.storm.http.post(
                    self._url(path), json=body, headers=headers
                ) as answer:
                    if answer.status == 500:
                        self.storm.server_errors.append(f"POST {path} was answered with 500")
                    elif answer.status != 503:
                        assert answer.status in (200, 201, 409), await answer.text()
                        return await answer.json()
            except NETWORK_ERRORS:
                pass
            await asyncio.sleep(0.2)

    def _url(self, path):
        return f"{self.random.choice(self.storm.cluster.webs).url}/api/{path}"


class Storm:
    def __init__(self, cluster, tokens, seed):
        self.cluster, self.seed = cluster, seed
        self.headers = {who: {"Authorization": f"Bearer {token}"} for who, token in tokens.items()}
        self.random = Random(seed)
        self.clients, self.faults, self.server_errors = [], Counter(), []

    async def run(self, runs, faults):
        """At least `runs` runs. New ones keep starting until the last fault has passed."""
        timeout = aiohttp.ClientTimeout(sock_connect=5, sock_read=30)
        async with (
            aiohttp.ClientSession(timeout=timeout) as self.http,
            asyncio.TaskGroup() as tasks,
        ):
            raging = tasks.create_task(self._inflict(faults))

            async def keep_starting():
                while len(self.clients) < runs or not raging.done():
                    self.clients.append(client := Client(self, len(self.clients) + 1))
                    try:
                        await asyncio.wait_for(client.run(), SECONDS_PER_RUN)
                    except TimeoutError:
                        return  # the checks will name it as stuck

            for _ in range(CLIENTS_AT_ONCE):
                tasks.create_task(keep_starting())

    async def _inflict(self, number):
        kinds = [self.kill_worker, self.freeze_worker, self.kill_web, self.drop_sockets]
        kinds += [self.restart_redis, self.restart_postgres]
        while self.faults.total() < number:
            for fault in self.random.sample(kinds, len(kinds))[: number - self.faults.total()]:
                await asyncio.sleep(self.random.uniform(0.5, 2))
                await fault()
                self.faults[fault.__name__] += 1

    async def kill_worker(self):
        await self._kill(self.random.choice(self.cluster.workers))

    async def kill_web(self):
        await self._kill(self.random.choice(self.cluster.webs))

    async def freeze_worker(self):
        worker = self.random.choice(self.cluster.workers)
        worker.signal(signal.SIGSTOP)
        await asyncio.sleep(self.cluster.takeover + self.random.uniform(1, 3))
        worker.signal(signal.SIGCONT)

    async def drop_sockets(self):
        for client in self.clients:
            if client.stream and client.stream.connection:
                client.stream.connection.transport.abort()

    async def restart_redis(self):
        await self._restart(self.cluster.redis)

    async def restart_postgres(self):
        await self._restart(self.cluster.postgres)

    async def _kill(self, process):
        process.kill()
        self.cluster.spawn(process)
        await asyncio.to_thread(process.ready)

    async def _restart(self, service):
        await asyncio.to_thread(service.stop)
        await asyncio.sleep(self.random.uniform(0, 2))
        await asyncio.to_thread(service.start)
