"""Ends open streams whose reader has lost the right to them, in one query for all."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import Error as DatabaseError

from runs.access import visible_runs
from runs.api.models import Token
from runs.api.tokens import valid_tokens
from runs.models import Run
from runs.threads import readers

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Permit:
    token: Token
    run: Run


_open: dict[Permit, asyncio.Future[None]] = {}
_checker: list[asyncio.Task[None]] = []


@contextmanager
def watched(permit: Permit) -> Iterator[asyncio.Future[None]]:
    """Gives a future that is done once the permit has lapsed."""
    if not _open:
        _checker.append(asyncio.create_task(_check_forever()))
    _open[permit] = asyncio.get_running_loop().create_future()
    try:
        yield _open[permit]
    finally:
        del _open[permit]
        if not _open:
            _checker.pop().cancel()


async def _check_forever() -> None:
    while True:
        await asyncio.sleep(INTERVAL_SECONDS)
        try:
            lapsed = await readers.run(_lapsed, list(_open))
        except DatabaseError as error:
            logger.warning("Cannot check the tokens of open streams: %s", error)
            continue
        for permit in lapsed:
            if permit in _open and not _open[permit].done():
                _open[permit].set_result(None)


def _lapsed(permits: list[Permit]) -> set[Permit]:
    tokens = valid_tokens().filter(id__in={permit.token.id for permit in permits})
    valid = set(tokens.values_list("id", flat=True))
    lapsed = {permit for permit in permits if permit.token.id not in valid}
    # Somebody else's run is seen through a role, and a role can be taken away.
    guests = [p for p in permits if p not in lapsed and p.run.user_id != p.token.user_id]
    for token in tokens.filter(id__in={p.token.id for p in guests}).select_related("user"):
        theirs = [permit for permit in guests if permit.token == token]
        runs = visible_runs(token.user).filter(id__in={permit.run.id for permit in theirs})
        visible = set(runs.values_list("id", flat=True))
        lapsed.update(permit for permit in theirs if permit.run.id not in visible)
    return lapsed
