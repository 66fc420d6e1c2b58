"""The one clock that paces text. It widens with load, so that more tokens share each commit."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

SECONDS = 0.05


class Window:
    def __init__(self, commit: Callable[[], Future[None] | None]) -> None:
        self._commit = commit
        self._timer: asyncio.TimerHandle | None = None

    def open(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(SECONDS, self._close)

    def _close(self) -> None:
        self._timer = None
        self._commit()
