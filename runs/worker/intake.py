"""Lets runs start in groups: those that have come while the last group was starting.

A group's runs share their commits, and go through pydantic-ai's preparations in step, which costs
each about a third less than alone. On an idle worker a group is one run, and does not wait.
"""

import asyncio
import contextvars
from collections import deque

GROUP = 12  # a larger one would hold up the text of the runs that have begun
# About what a start takes, in turns of the loop. So the busier the loop, the larger the groups.
TURNS_TO_START = 60


class Intake:
    def __init__(self) -> None:
        self._waiting: deque[asyncio.Event] = deque()
        self._task: asyncio.Task[None] | None = None

    async def join_group(self) -> None:
        """Returns when the caller's group may start."""
        self._waiting.append(admitted := asyncio.Event())
        if self._task is None:
            self._task = asyncio.create_task(self._admit(), context=contextvars.Context())
        await admitted.wait()

    async def _admit(self) -> None:
        while self._waiting:
            for _ in range(min(GROUP, len(self._waiting))):
                self._waiting.popleft().set()
            for _ in range(TURNS_TO_START):
                await asyncio.sleep(0)
        self._task = None
