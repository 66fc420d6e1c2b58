"""One feed for each run, language and audience, so a frame is drawn once for all its tabs."""

import asyncio
import contextvars
import logging
from typing import NamedTuple
from uuid import UUID

from django.utils import translation

from runs.live.follow import following
from runs.live.frames import Frame, Framer
from runs.live.partials import Audience
from runs.log.fold import fold
from runs.log.parts import RunState
from runs.log.push import Push
from runs.log.read import read_state
from runs.models import Run
from runs.prepared import Prepared
from runs.threads import readers

logger = logging.getLogger(__name__)

# A tab that is further behind gets a snapshot. Nothing is queued for any one tab.
RECENT_FRAMES = 64


class Key(NamedTuple):
    loop: asyncio.AbstractEventLoop
    run_id: str
    language: str
    audience: Audience


class Feed:
    def __init__(self, key: Key, heard: Push | None) -> None:
        self.key = key
        self.tabs: set[asyncio.Event] = set()
        self.is_broken = False
        self._framer: Framer | None = None
        self._recent: dict[int, Frame] = {}  # by the cursor that each applies to
        self._task = asyncio.create_task(self._follow(heard), context=contextvars.Context())

    @property
    def at_rest(self) -> bool:
        return self._framer is not None and self._framer.state.at_rest

    def after(self, cursor: int) -> Frame | None:
        """What a page at `cursor` needs next, if anything."""
        if self._framer is None or cursor >= self._framer.state.last_seq:
            return None
        return self._recent.get(cursor) or self._framer.snapshot()

    def leave(self, tab: asyncio.Event) -> None:
        self.tabs.remove(tab)
        if not self.tabs:
            self._task.cancel()
            del _feeds[self.key]

    async def _follow(self, heard: Push | None) -> None:
        translation.activate(self.key.language)
        try:
            with following(self.key.run_id, 0) as follower:
                if heard and heard.number and len(heard.events) == heard.last_seq:  # the whole log
                    state, number = fold(heard.run_id, heard.events), heard.number
                else:
                    state, number = await readers.run(_read, self.key.run_id)
                follower.start_at(state.last_seq)
                self._framer = framer = Framer(state, number, self.key.audience)
                self._wake_tabs()
                async for events in follower:
                    start = state.last_seq
                    self._recent[start] = framer.advance(events)
                    if len(self._recent) > RECENT_FRAMES:
                        del self._recent[next(iter(self._recent))]
                    self._wake_tabs()
        except Exception:
            logger.exception("Cannot follow run %s", self.key.run_id)
            self.is_broken = True
            self._wake_tabs()

    def _wake_tabs(self) -> None:
        for tab in self.tabs:
            tab.set()


_feeds: dict[Key, Feed] = {}


def join(
    run_id: str, language: str, audience: Audience, tab: asyncio.Event, heard: Push | None
) -> Feed:
    """The run's feed, which sets `tab` whenever it has news, until the tab leaves it."""
    key = Key(asyncio.get_running_loop(), run_id, language, audience)
    if key not in _feeds:
        _feeds[key] = Feed(key, heard)
    _feeds[key].tabs.add(tab)
    tab.set()
    return _feeds[key]


_run = Prepared(lambda key: Run.objects.only("number", "last_seq").filter(id=key))


def _read(run_id: str) -> tuple[RunState, int]:
    (run,) = _run(UUID(run_id))
    return read_state(run), run.number
