"""Who is behind a socket, and whether they still are. One sweep serves a process's sockets."""

import asyncio
import contextvars
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.contrib import auth
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import Error as DatabaseError
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from runs.accounts.sessions import SessionStore
from runs.log.push import after_commit
from runs.refusals import Refusal
from runs.threads import readers

logger = logging.getLogger(__name__)

# This process's own sign-outs are noticed at once; expiry and other processes' by this timer.
SWEEP_SECONDS = 3.0


@dataclass(eq=False)
class Login:
    session_key: str
    user: User
    end: Callable[[], object]
    # For access that can be lost while signed in. It raises a Refusal then.
    recheck: Callable[[], object] | None = None


def signed_in_user(session_key: str) -> User | None:
    request = HttpRequest()
    request.session = SessionStore(session_key)
    user = auth.get_user(request)
    return user if isinstance(user, User) else None


class _Sweeper:
    def __init__(self) -> None:
        self.logins: set[Login] = set()
        self.nudge = asyncio.Event()
        self.task = asyncio.create_task(self._sweep(), context=contextvars.Context())

    async def _sweep(self) -> None:
        while True:
            timer = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self.nudge.set)
            await self.nudge.wait()
            timer.cancel()
            self.nudge.clear()
            try:
                for login in await readers.run(_ended, list(self.logins)):
                    login.end()
            except DatabaseError as error:
                logger.warning("Cannot check the logins of open sockets: %s", error)


_sweepers: dict[asyncio.AbstractEventLoop, _Sweeper] = {}


@contextmanager
def watching(login: Login) -> Iterator[None]:
    """Call `login.end` once its session is over, or its user deactivated or changed."""
    loop = asyncio.get_running_loop()
    if loop not in _sweepers:
        _sweepers[loop] = _Sweeper()
    sweeper = _sweepers[loop]
    sweeper.logins.add(login)
    try:
        yield
    finally:
        sweeper.logins.remove(login)
        if not sweeper.logins:
            _sweepers.pop(loop).task.cancel()


def _ended(logins: list[Login]) -> list[Login]:
    sessions = Session.objects.filter(
        pk__in={login.session_key for login in logins}, expire_date__gt=timezone.now()
    )
    users = User.objects.filter(pk__in={login.user.pk for login in logins}, is_active=True)
    alive = set(sessions.values_list("pk", flat=True))
    passwords = dict(users.values_list("pk", "password"))
    return [
        login
        for login in logins
        if login.session_key not in alive
        or passwords.get(login.user.pk) != login.user.password
        or _has_lost_access(login)
    ]


def _has_lost_access(login: Login) -> bool:
    if login.recheck is None:
        return False
    try:
        login.user.refresh_from_db()
        login.recheck()
    except (Refusal, User.DoesNotExist):
        return True
    return False


@receiver(post_delete, sender=Session)
@receiver(post_save, sender=User)
def _sweep_soon(update_fields: frozenset[str] | None = None, **signal: Any) -> None:
    def nudge() -> None:
        for loop, sweeper in list(_sweepers.items()):
            loop.call_soon_threadsafe(sweeper.nudge.set)

    if update_fields != frozenset({"last_login"}):
        after_commit(nudge)
