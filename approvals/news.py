"""Tells reviewers' pages that something has changed. Each page then fetches itself again."""

import asyncio
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass

from django.contrib.auth.models import User
from django.db import Error as DatabaseError

from approvals import inbox
from approvals.models import Approval
from runs.access import get_run
from runs.live.sockets import Socket
from runs.log.push import Push, listening
from runs.refusals import Refusal
from runs.threads import readers

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 0.25
# A change of role is no event, so only a look now and then finds it.
LOOK_ANYWAY_SECONDS = 15
# The events after which an inbox may differ.
TELLING = ("approval.", "tool.unknown", "tool.settled", "tool.completed", "tool.failed")


@dataclass(frozen=True)
class News:
    count: int
    inbox: str  # a mark that changes with the inbox
    run: str  # and one that changes with the run that the page shows, text aside


def news_for(user: User, run_id: str) -> News:
    summary = inbox.summary(user)
    return News(summary.count, summary.mark, get_run(user, run_id).head if run_id else "")


class NewsSocket(Socket):
    depends_on_role = True

    def admit(self) -> None:
        self.run_id = str(get_run(self.user, run).id) if (run := self.query.get("run")) else ""

    async def serve(self) -> None:
        self._moved: set[str] = set()
        self._has_moved = asyncio.Event()
        sent = None
        with listening(self._hear):
            while True:
                try:
                    news = await readers.run(news_for, self.user, self.run_id)
                    if news != sent:
                        await self.send(json.dumps(asdict(sent := news)))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._until_relevant(), LOOK_ANYWAY_SECONDS)
                except Refusal:  # the run is no longer theirs to see
                    return
                except DatabaseError as error:
                    logger.warning("Cannot read the inbox: %s", error)
                    await asyncio.sleep(1)

    def _hear(self, pushes: Sequence[Push]) -> None:
        for push in pushes:
            is_telling = not push.events or any(e.type.startswith(TELLING) for e in push.events)
            if is_telling or push.run_id == self.run_id:
                self._moved.add(push.run_id)
                self._has_moved.set()

    async def _until_relevant(self) -> None:
        """Counting a full inbox costs far more than asking whether these runs have approvals."""
        while True:
            await asyncio.sleep(PAUSE_SECONDS)
            await self._has_moved.wait()
            self._has_moved.clear()
            moved, self._moved = self._moved, set()
            if await readers.run(Approval.objects.filter(run_id__in=moved).exists):
                return
