"""Hands each push to those who asked for its run, conversation or user, and to nobody else."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from runs.log.events import MessageDelta
from runs.log.push import Push, listening

Hearer = Callable[[Push], None]
Topic = str | int  # the id of a run, a conversation or a user


class _Hub:
    def __init__(self) -> None:
        self.hearers: dict[Topic | None, set[Hearer]] = {}
        self.subscription = ExitStack()
        self.subscription.enter_context(listening(self._route))

    def _route(self, pushes: Sequence[Push]) -> None:
        for push in pushes:
            is_text = len(push.events) == 1 and push.events[0].type == MessageDelta.type
            topics = [push.run_id] if is_text else [push.run_id, push.conversation_id, push.user_id]
            for topic in topics:
                for hearer in self.hearers.get(topic, ()):
                    hearer(push)


_hubs: dict[asyncio.AbstractEventLoop, _Hub] = {}


@contextmanager
def hearing(topic: Topic, hearer: Hearer) -> Iterator[None]:
    """Call `hearer` with the topic's pushes. Only a run's own hearers are told of its text."""
    loop = asyncio.get_running_loop()
    if loop not in _hubs:
        _hubs[loop] = _Hub()
    hearers = _hubs[loop].hearers
    hearers.setdefault(topic, set()).add(hearer)
    try:
        yield
    finally:
        hearers[topic].remove(hearer)
        if not hearers[topic]:
            del hearers[topic]
        if not hearers:
            _hubs.pop(loop).subscription.close()
