"""What `serve` and `worker` share: the checks before they start, and how they live and stop."""

import asyncio
import gc
import resource
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connection
from django.urls import get_resolver
from filelock import FileLock, Timeout

from runs.agents import agents
from runs.log import signing
from runs.log.watch import watch
from runs.models import Heartbeat
from runs.worker.local import work_locally
from runs.worker.providers import configured_model

_folder_lock = FileLock(settings.COUNTERSIGN_DATA_DIR / "server.lock")


def prepare() -> None:
    """Refuse a set-up that cannot work, and bring the database up to date."""
    try:
        _folder_lock.acquire(blocking=False)
    except Timeout:
        raise ImproperlyConfigured(
            f"Another server is using {settings.COUNTERSIGN_DATA_DIR}. SQLite serves one process: "
            "stop the other, or set DATABASE_URL and REDIS_URL to run several."
        ) from None
    agents()
    if settings.COUNTERSIGN_MODEL:
        configured_model(settings.COUNTERSIGN_MODEL)
    signing.public_key()
    call_command("migrate", verbosity=0)
    Heartbeat.objects.all().delete()  # the lock proves that no other worker lives
    get_resolver().reverse_dict  # noqa: B018  (imports every view now, not on the first request)
    connection.close()
    _allow_many_sockets()


@asynccontextmanager
async def services(*, with_worker: bool) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        stack.callback(asyncio.create_task(watch()).cancel)
        if with_worker:
            await stack.enter_async_context(work_locally())
        yield


async def live(*, with_worker: bool, ready: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C, then drain. A second signal ends the process at once."""
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()

    def stop(number: signal.Signals) -> None:
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop, number)
    async with services(with_worker=with_worker):
        ready()
        await stopping.wait()


def _allow_many_sockets() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS refuses its own "unlimited"
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # With thousands of sockets, collecting at the default pace takes half a core.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
