"""Importing this makes Twisted, and so Daphne, run on uvloop. Import it before Daphne."""

from typing import Any

import uvloop
from twisted.internet.asyncioreactor import AsyncioSelectorReactor
from twisted.internet.main import installReactor


class EagerReactor(AsyncioSelectorReactor):
    """Tries a write before it waits for room: a socket nearly always has some."""

    def __init__(self) -> None:
        self._untried: set[Any] = set()
        super().__init__(uvloop.new_event_loop())

    def addWriter(self, writer: Any) -> None:
        if writer not in self._untried and writer not in self._writers:
            self._untried.add(writer)
            self._asyncioEventloop.call_soon(self._try_writing, writer)

    def removeWriter(self, writer: Any) -> None:
        self._untried.discard(writer)
        super().removeWriter(writer)

    def _try_writing(self, writer: Any) -> None:
        if writer in self._untried:
            self._readOrWrite(writer, read=False)  # it removes itself once all is written
        if writer in self._untried:
            self._untried.remove(writer)
            super().addWriter(writer)


installReactor(EagerReactor())
