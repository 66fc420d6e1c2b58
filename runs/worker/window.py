"""The one clock for reading, committing and sending text, so that their delays do not add up.

It widens with load: more tokens then share each read, each commit and each frame.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable

NARROWEST_SECONDS = 0.05
WIDEST_SECONDS = 0.16
SECONDS_PER_STREAM = 0.003
# The turns of the loop that it takes to resume a socket, read it, and queue its text.
TURNS_TO_READ = 3


class Window:
    def __init__(self, commit: Callable[[], Awaitable[int]]) -> None:
        """`commit` stores the queued text, and returns the number of runs that had some."""
        self._commit = commit
        self._readers: list[Callable[[], None]] = []
        self._wanted = False
        self._task: asyncio.Task[None] | None = None

    def open(self) -> None:
        """See to it that there is another commit."""
        self._wanted = True
        if self._task is None:
            self._task = asyncio.create_task(self._tick(), context=contextvars.Context())

    def at_close(self, resume: Callable[[], None]) -> None:
        """Call `resume` just before the next commit, which is the moment to read."""
        self.open()
        self._readers.append(resume)

    async def _tick(self) -> None:
        clock = asyncio.get_running_loop().time
        streams, began = 0, clock()
        try:
            while self._wanted:
                width = min(max(streams * SECONDS_PER_STREAM, NARROWEST_SECONDS), WIDEST_SECONDS)
                await asyncio.sleep(began + width - clock())
                began, self._wanted = clock(), False
                readers, self._readers = self._readers, []
                for resume in readers:
                    resume()
                for _ in range(TURNS_TO_READ):
                    await asyncio.sleep(0)
                streams = await self._commit()
        finally:
            self._task = None
