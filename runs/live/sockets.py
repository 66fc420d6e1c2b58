"""A WebSocket that only speaks: from our own origin, to someone who is signed in."""

import asyncio
from collections.abc import Awaitable, Callable
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.http import QueryDict
from django.utils import translation

from runs.live.logins import Login, signed_in_user, watching
from runs.refusals import Forbidden, Refusal
from runs.threads import readers

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

NORMAL = 1000
TAKES_NO_COMMANDS = 4400
LOGIN_ENDED = 4401


class Socket:
    """Subclass it with `serve`, and route to `as_asgi`.

    It is a plain ASGI application, because a Channels consumer hops threads for each message.
    """

    # Whether `admit` is asked again every few seconds, for access that a role gives.
    depends_on_role = False

    user: User
    language: str
    query: QueryDict

    def __init__(self, scope: dict[str, Any], send: Send) -> None:
        self.scope = scope
        self._send = send
        self._drained = scope.get("extensions", {}).get("backpressure", {}).get("drained")

    def admit(self) -> None:
        """Raise a Refusal to turn the person away. It runs in a thread, and may query."""

    async def serve(self) -> None:
        """Send for as long as the socket is open. It is cancelled when the socket closes."""
        raise NotImplementedError

    async def send(self, text: str) -> None:
        """Send, and return once the client has room for more."""
        await self._send({"type": "websocket.send", "text": text})
        if self._drained:
            await self._drained()

    @classmethod
    async def as_asgi(cls, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        await receive()
        socket = cls(scope, send)
        try:
            session_key = await readers.run(socket._authenticate)
        except Refusal:
            await send({"type": "websocket.close"})  # every refusal looks the same
            return
        await send({"type": "websocket.accept"})
        translation.activate(socket.language)
        if code := await socket._serve_until_closed(session_key, receive):
            await send({"type": "websocket.close", "code": code})

    def _authenticate(self) -> str:
        request = ASGIRequest(self.scope | {"method": "GET"}, BytesIO())
        session_key = request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")
        user = signed_in_user(session_key) if _is_own_origin(request) else None
        if user is None:
            raise Forbidden("signed_out", "Sign in first.")
        self.user = user
        self.language = translation.get_language_from_request(request)
        self.query = request.GET
        self.admit()
        return session_key

    async def _serve_until_closed(self, session_key: str, receive: Receive) -> int | None:
        """The code to close with, or None if the client has gone."""
        serving = asyncio.create_task(self.serve())
        hearing = asyncio.ensure_future(receive())
        recheck = self.admit if self.depends_on_role else None
        try:
            with watching(Login(session_key, self.user, serving.cancel, recheck)):
                await asyncio.wait([serving, hearing], return_when=asyncio.FIRST_COMPLETED)
            if hearing.done():
                has_left = hearing.result()["type"] == "websocket.disconnect"
                return None if has_left else TAKES_NO_COMMANDS
            if serving.cancelled():
                return LOGIN_ENDED
            serving.result()
            return NORMAL
        finally:
            serving.cancel()
            hearing.cancel()


def _is_own_origin(request: ASGIRequest) -> bool:
    origin = request.headers.get("Origin", "")
    try:
        return origin in settings.CSRF_TRUSTED_ORIGINS or (
            urlsplit(origin).netloc == request.get_host()
        )
    except (DisallowedHost, ValueError):
        return False
