"""Makes writes in order, on one thread. Those that wait together share a hop, and a commit."""

import asyncio
import contextvars
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

from django.db import connection

from runs.log.transactions import writing
from runs.threads import DatabaseThreads, in_callers_context

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class _Write:
    make: Callable[[], Any]
    is_over: asyncio.Event
    result: Any = None
    error: Exception | None = None


class Batches:
    def __init__(self, thread: DatabaseThreads) -> None:
        self._thread = thread
        self._waiting: list[_Write] = []
        self._task: asyncio.Task[None] | None = None

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Returns after the commit. `fn` does all its work in one `writing()`, and may fail alone.

        Cancelling the caller does not take the write back.
        """
        write = _Write(in_callers_context(fn, *args, **kwargs), asyncio.Event())
        self._waiting.append(write)
        if self._task is None:
            self._task = asyncio.create_task(self._drain(), context=contextvars.Context())
        await write.is_over.wait()
        if write.error:
            raise write.error
        return cast(T, write.result)

    async def _drain(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            try:
                await self._thread.run(_make_all, batch)
            except Exception as error:
                for write in batch:
                    write.error = error
            for write in batch:
                write.is_over.set()
        self._task = None


def _make_all(batch: list[_Write]) -> None:
    # On PostgreSQL one transaction would take several runs' locks, in no order.
    is_shared = connection.vendor == "sqlite" and len(batch) > 1
    with writing() if is_shared else nullcontext():
        for write in batch:
            try:
                write.result = write.make()
            except Exception as error:
                if is_shared and connection.needs_rollback:
                    raise  # SQLite has dropped the whole transaction, as it may on a full disk
                write.error = error
