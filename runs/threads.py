"""Threads for blocking work that may use the database."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import ParamSpec, TypeVar

from django.conf import settings
from django.db import connection
from django.utils import translation

P = ParamSpec("P")
T = TypeVar("T")

STAND_STILL_SECONDS = 0.01

# Has `go_on` in a thread of BriefThreads. Anything put there lets the loop go on.
_own = threading.local()


def in_callers_context(fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Callable[[], T]:
    """The call, for another thread to make."""
    # asgiref hides the active language from other threads.
    language = translation.get_language() or settings.LANGUAGE_CODE

    def job() -> T:
        translation.activate(language)
        # pydantic-ai submits a sync tool as `context.run(tool)`, in a context of its own.
        if isinstance(own := getattr(fn, "__self__", None), contextvars.Context):
            own.run(translation.activate, language)
        try:
            return fn(*args, **kwargs)
        except StopIteration as error:  # asyncio cannot pass it on, and would wait for ever
            raise RuntimeError("next() found nothing") from error

    return partial(contextvars.copy_context().run, job)


class DatabaseThreads(ThreadPoolExecutor):
    """Each job runs in its caller's context, and returns its pooled connection afterwards."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return super().submit(self._run_job, in_callers_context(fn, *args, **kwargs))

    def _run_job(self, job: Callable[[], T]) -> T:
        try:
            return job()
        finally:
            self._after_job()

    def _after_job(self) -> None:
        if connection.vendor != "sqlite":
            connection.close()

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.wrap_future(self.submit(fn, *args, **kwargs))


class BriefThreads(DatabaseThreads):
    """For jobs of a few milliseconds. On SQLite the loop stands still for the start of each.

    SQLite's driver gives up the GIL several times in a statement. A loop that is waiting for the
    GIL is woken each time, mostly in vain, and that costs more than the statement.
    """

    async def run(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        if settings.DATABASE_URL:  # the job waits for a server, and the loop can use that time
            return await super().run(fn, *args, **kwargs)
        go_on: SimpleQueue[object] = SimpleQueue()

        def job() -> T:
            _own.go_on = go_on
            return fn(*args, **kwargs)

        future = self.submit(job)
        future.add_done_callback(go_on.put)
        with suppress(Empty):
            go_on.get(timeout=STAND_STILL_SECONDS)
        if not future.done():
            return await asyncio.wrap_future(future)
        await asyncio.sleep(0)  # or a caller that reads in a loop would starve all others
        return future.result()


def let_loop_go_on() -> None:
    """Call this in a job before it waits for the disk."""
    if go_on := getattr(_own, "go_on", None):
        go_on.put(None)


class ConnectedThread(BriefThreads):
    """One thread that keeps its connection, so that it never waits for a busy pool."""

    def __init__(self, name: str) -> None:
        super().__init__(1, name)

    def _after_job(self) -> None:
        if connection.errors_occurred:
            connection.close()

    async def close(self) -> None:
        await self.run(lambda: connection.close())
        self.shutdown(wait=False)


# Reads for sockets, streams and sweeps. They never wait behind a page or the log's writer.
readers = BriefThreads(4, "reader")
# Agents' own sync code: tools, previews, undos. A thread starts only when none is idle.
tool_threads = DatabaseThreads(256, "tool")
# Periodic jobs, some of which wait on mail servers.
chore_threads = DatabaseThreads(4, "chore")
