"""The one clock for reading, committing and sending text, so that their delays do not add up.

It widens with load: more tokens then share each read, each commit and each frame. Many streams
are served in two shifts, half a window apart, so that none waits for the work of all the others.
"""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

NARROWEST_SECONDS = 0.05
WIDEST_SECONDS = 0.16
SECONDS_PER_STREAM = 0.003
STREAMS_IN_ONE_SHIFT = 30  # up to here, a second commit would cost more than it saves
# The turns of the loop that it takes to resume a socket, read it, and queue its text.
TURNS_TO_READ = 3


@dataclass(eq=False)
class Shift:
    readers: list[Callable[[], None]] = field(default_factory=list)
    is_wanted: bool = False
    streams: int = 0  # that had text at its last commit, or have joined since


class Window:
    def __init__(self, commit: Callable[[Shift], Awaitable[int]]) -> None:
        """`commit` stores a shift's queued text, and returns the number of runs that had some."""
        self._commit = commit
        self._shifts = (Shift(), Shift())
        self._task: asyncio.Task[None] | None = None

    def join(self) -> Shift:
        """The shift for a new stream."""
        first, second = self._shifts
        shift = second if first.streams > max(STREAMS_IN_ONE_SHIFT, second.streams) else first
        shift.streams += 1
        return shift

    def open(self, shift: Shift) -> None:
        """See to it that there is another commit."""
        shift.is_wanted = True
        if self._task is None:
            self._task = asyncio.create_task(self._tick(), context=contextvars.Context())

    def at_close(self, shift: Shift, resume: Callable[[], None]) -> None:
        """Call `resume` just before the next commit, which is the moment to read."""
        self.open(shift)
        shift.readers.append(resume)

    async def _tick(self) -> None:
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            while any(shift.is_wanted for shift in self._shifts):
                for shift in reversed(self._shifts):
                    await asyncio.sleep(began + self._width() / 2 - clock())
                    began = clock()
                    shift.streams = await self._close(shift) if shift.is_wanted else 0
        finally:
            self._task = None

    def _width(self) -> float:
        streams = sum(shift.streams for shift in self._shifts)
        return min(max(streams * SECONDS_PER_STREAM, NARROWEST_SECONDS), WIDEST_SECONDS)

    async def _close(self, shift: Shift) -> int:
        readers, shift.readers, shift.is_wanted = shift.readers, [], False
        for resume in readers:
            resume()
        for _ in range(TURNS_TO_READ):
            await asyncio.sleep(0)
        return await self._commit(shift)
