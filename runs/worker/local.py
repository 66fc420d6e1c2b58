"""One process: runs and chores are tasks in the server's own loop."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from runs.chores import CHORES, every
from runs.log.push import Push, listening
from runs.threads import chore_threads
from runs.worker.worker import Worker


@asynccontextmanager
async def work_locally() -> AsyncIterator[Worker]:
    async with Worker().working() as worker:

        def offer_due(pushes: Sequence[Push]) -> None:
            for push in pushes:
                if push.due:
                    worker.offer(push.run_id)

        chores = [every(job.seconds, partial(chore_threads.run, job.run)) for job in CHORES]
        try:
            with listening(offer_due):
                yield worker
        finally:
            for task in chores:
                task.cancel()
