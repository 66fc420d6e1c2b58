"""The socket of a chat tab: frames of the runs it shows, and which conversations are busy."""

import asyncio
from contextlib import ExitStack

from runs.live import feeds
from runs.live.frames import encode
from runs.live.hub import hearing
from runs.live.interest import Activity, Interest
from runs.live.sockets import Socket
from runs.log.push import Push
from runs.models import ACTIVE, Run
from runs.threads import readers

# Daphne refuses a message over 1 MiB, and a character is at most four bytes.
MAX_FRAME_CHARACTERS = 250_000


class TabSocket(Socket):
    def admit(self) -> None:
        self.interest = Interest.of(self.user, self.query)
        self.depends_on_role = self.interest.run_id is not None

    async def serve(self) -> None:
        self._news = asyncio.Event()
        self._feeds: dict[str, feeds.Feed] = {}
        self._cursors: dict[str, int] = {}  # what has been sent, by run
        self._known: dict[str, int] = {}  # how far each run's log is known to go
        self._activity: dict[str, Activity] = {}  # not sent yet
        self._statuses: dict[str, str] = {}
        with ExitStack() as stack:
            stack.callback(self._leave_feeds)
            # Listen before reading, so that no commit falls between the two.
            if topic := self.interest.run_id or self.interest.conversation_id:
                stack.enter_context(hearing(topic, self._hear_of_run))
            if self.interest.wants_activity:
                stack.enter_context(hearing(self.user.pk, self._hear_of_activity))
            await self._begin()
            while await self._send_news():
                await self._news.wait()

    async def _begin(self) -> None:
        def read() -> tuple[list[Run], list[str]]:
            runs = self.interest.runs()
            return runs, self.interest.opening(runs)

        runs, opening = await readers.run(read)
        for run in runs:
            run_id = str(run.id)
            self._cursors[run_id] = self.interest.cursor(run)
            if run.status in ACTIVE or self._cursors[run_id] < run.last_seq:
                self._follow(run_id, run.last_seq)
        for message in opening:
            await self.send(message)

    def _hear_of_run(self, push: Push) -> None:
        if push.last_seq > self._cursors.get(push.run_id, 0):
            self._follow(push.run_id, push.last_seq, push)

    def _follow(self, run_id: str, last_seq: int, heard: Push | None = None) -> None:
        self._known[run_id] = max(last_seq, self._known.get(run_id, 0))
        if run_id not in self._feeds:
            audience = self.interest.audience
            self._feeds[run_id] = feeds.join(run_id, self.language, audience, self._news, heard)

    def _hear_of_activity(self, push: Push) -> None:
        if self._statuses.pop(push.run_id, None) != push.status:
            self._activity[push.run_id] = Activity(push.run_id, push.conversation_id, push.status)
            self._news.set()
        if push.status in ACTIVE:
            self._statuses[push.run_id] = push.status

    async def _send_news(self) -> bool:
        """False if a feed has broken. The page then connects again."""
        self._news.clear()
        for run_id, feed in list(self._feeds.items()):
            if feed.is_broken:
                return False
            while frame := feed.after(self._cursors.get(run_id, 0)):
                self._cursors[run_id] = frame.end
                fits = len(frame.text) <= MAX_FRAME_CHARACTERS
                await self.send(frame.text if fits else encode(fetch=run_id))
            if feed.at_rest and self._cursors[run_id] >= self._known[run_id]:
                self._feeds.pop(run_id).leave(self._news)
        if self._activity:
            activity, self._activity = list(self._activity.values()), {}
            await self.send(encode(activity=activity))
        return True

    def _leave_feeds(self) -> None:
        for feed in self._feeds.values():
            feed.leave(self._news)
