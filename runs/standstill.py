"""Lets the event loop stand still while another thread does a short job on SQLite.

SQLite's driver gives up the GIL several times in a statement. A loop that is waiting for the GIL is
woken each time, mostly in vain, and that costs more than the statement.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")

SECONDS_PER_TURN = 0.01  # of the loop, however many jobs it hands out in that turn


class _ThisThread(threading.local):
    deadline: float | None = None  # in a loop's thread
    go_on: SimpleQueue[object] | None = None  # in a job's thread; anything put here wakes the loop


_this = _ThisThread()


async def run(submit: Callable[[Callable[[], T]], Future[T]], job: Callable[[], T]) -> T:
    go_on: SimpleQueue[object] = SimpleQueue()

    def watched_job() -> T:
        _this.go_on = go_on
        return job()

    future = submit(watched_job)
    future.add_done_callback(go_on.put)
    with suppress(Empty):
        go_on.get(timeout=_seconds_left())
    if not future.done():
        return await asyncio.wrap_future(future)
    await asyncio.sleep(0)  # or a caller that reads in a loop would starve all others
    return future.result()


def let_loop_go_on() -> None:
    """Call this in a job before it waits for the disk."""
    if go_on := _this.go_on:
        _this.go_on = None
        go_on.put(None)


def _seconds_left() -> float:
    if _this.deadline is None:
        _this.deadline = time.monotonic() + SECONDS_PER_TURN
        asyncio.get_running_loop().call_soon(setattr, _this, "deadline", None)
    return max(0, _this.deadline - time.monotonic())
