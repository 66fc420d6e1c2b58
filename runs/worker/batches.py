"""Makes runs' writes in order, on one thread. On SQLite, those that wait together share a commit.

They wait here and not in the thread's queue, so that a window's text need not wait behind them.
"""

import asyncio
import contextvars
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from django.conf import settings
from django.db import connection

from runs.log.transactions import writing
from runs.threads import DatabaseThreads, in_callers_context

T = TypeVar("T")

AHEAD_OF_TEXT = 3  # single writes in the thread's queue; with fewer, it would idle between them


@dataclass
class _Write:
    run_id: str
    make: Callable[[], Any]
    is_over: asyncio.Event = field(default_factory=asyncio.Event)
    result: Any = None
    error: BaseException | None = None


class Batches:
    def __init__(self, thread: DatabaseThreads) -> None:
        self._thread = thread
        self._waiting: deque[_Write] = deque()
        self._room = asyncio.Semaphore(AHEAD_OF_TEXT)
        self._task: asyncio.Task[None] | None = None

    async def write(self, run_id: str, make: Callable[[], T]) -> T:
        """Returns after the commit. `make` does all its work in one `writing()`.

        It may be made even if the caller is cancelled.
        """
        if settings.DATABASE_URL:  # a shared transaction would lock several runs, in no order
            async with self._room:
                return await self._thread.run(make)
        write = _Write(run_id, in_callers_context(make))
        self._waiting.append(write)
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=contextvars.Context())
        await write.is_over.wait()
        if write.error:
            raise write.error
        return cast(T, write.result)

    async def _drain(self) -> None:
        while batch := self._next_batch():
            try:
                await self._thread.run(_make_all, batch)
            except Exception as error:
                for write in batch:
                    write.error = error
            for write in batch:
                write.is_over.set()
        self._task = None

    def _next_batch(self) -> list[_Write]:
        """One write of each run: a second would not find the run's state, and fold it again."""
        batch: dict[str, _Write] = {}
        while self._waiting and (run_id := self._waiting[0].run_id) not in batch:
            batch[run_id] = self._waiting.popleft()
        return list(batch.values())


def _make_all(batch: list[_Write]) -> None:
    with writing() if len(batch) > 1 else nullcontext():
        for write in batch:
            try:
                write.result = write.make()
            except BaseException as error:
                if connection.in_atomic_block and connection.needs_rollback:
                    raise  # SQLite has dropped the whole transaction, as it may on a full disk
                write.error = error
