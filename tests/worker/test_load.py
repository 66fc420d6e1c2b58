"""Groups of starts, shifts of streams, and a loop that goes on whatever its threads do."""

import asyncio
import threading
from queue import SimpleQueue

from runs import standstill
from runs.log.read import events_after
from runs.threads import readers
from runs.worker.intake import GROUP, Intake
from runs.worker.window import STREAMS_IN_ONE_SHIFT, Window
from tests.support.provider import Hold, say
from tests.support.runs import messages, start, until, wait_for


def test_a_burst_starts_in_order_and_in_bounded_groups(daphne):
    async def burst():
        intake, started, sizes = Intake(), [], set()

        async def one(number):
            await intake.join_group()
            started.append(number)

        everyone = asyncio.gather(*map(one, range(2 * GROUP + 1)))
        while not everyone.done():
            await asyncio.sleep(0)
            sizes.add(len(started))
        return started, sizes - {0}

    assert daphne.call(burst()) == (list(range(2 * GROUP + 1)), {GROUP, 2 * GROUP, 2 * GROUP + 1})


def test_few_streams_share_a_shift_and_many_are_halved():
    window = Window(commit=None)
    shifts = [window.join() for _ in range(200)]
    assert len(set(shifts[:STREAMS_IN_ONE_SHIFT])) == 1
    assert shifts.count(shifts[0]) == 100


def test_streams_in_both_shifts_are_stored_as_they_come_and_whole(
    owner, agent, provider, worker, settings, monkeypatch
):
    monkeypatch.setattr("runs.worker.window.STREAMS_IN_ONE_SHIFT", 1)
    settings.COUNTERSIGN_MAX_ACTIVE_RUNS = 20
    hold = Hold()
    provider.script(
        lambda request: say(request["messages"][-1]["content"], 0.1, " a", 0.1, " b", hold, " c")
    )
    runs = {prompt: start(owner, prompt) for prompt in map(str, range(GROUP + 4))}
    for prompt, run in runs.items():
        wait_for(run, lambda state, text=f"{prompt} a b": messages(state) == [("streaming", text)])
    hold.set()
    for prompt, run in runs.items():
        assert messages(wait_for(run, "completed")) == [("completed", f"{prompt} a b c")]
        deltas = [e.data["text"] for e in events_after(run.id, 0) if e.type == "message.delta"]
        assert "".join(deltas) == f"{prompt} a b c"


def test_the_loop_goes_on_while_a_job_waits(daphne):
    released = threading.Event()

    async def release_from_the_loop():
        asyncio.get_running_loop().call_soon(released.set)
        return await readers.run(until, released.is_set)

    assert daphne.call(release_from_the_loop())


def test_the_jobs_of_one_turn_share_one_allowance_of_standing_still(daphne, monkeypatch):
    allowed, released = [], threading.Event()

    class Noting(SimpleQueue):
        def get(self, timeout):
            allowed.append(timeout)
            return super().get(timeout=timeout)

    async def blocked_jobs():
        jobs = asyncio.gather(*(standstill.run(readers.submit, released.wait) for _ in range(50)))
        await asyncio.sleep(0)
        released.set()
        await jobs

    monkeypatch.setattr(standstill, "SimpleQueue", Noting)
    daphne.call(blocked_jobs())
    assert len(allowed) >= 50
    assert sum(allowed[:50]) < 2 * standstill.SECONDS_PER_TURN


def test_a_caller_that_reads_without_pause_lets_others_run(daphne):
    async def read_once():
        others = []
        asyncio.get_running_loop().call_soon(others.append, "ran")
        await readers.run(int)
        return others.copy()

    assert daphne.call(read_once()) == ["ran"]
