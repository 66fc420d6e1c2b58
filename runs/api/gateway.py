"""Serves the API's views straight from ASGI.

Django's own handler gives each request a new thread, which an open stream would hold, and
middleware for sessions that the API does not use. Here a view runs once on a shared thread, and
whatever it streams is sent from the loop.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse
from django.urls import Resolver404, resolve
from django.utils import translation

from runs.api.errors import failure
from runs.api.permits import watched
from runs.api.responses import EventStream, Stream
from runs.threads import BriefThreads

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

KEEP_ALIVE_SECONDS = 10.0

threads = BriefThreads(6, "api")


async def gateway(scope: Message, receive: Receive, send: Send) -> None:
    limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    body = BytesIO()
    more = True
    while more and body.tell() <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            return
        body.write(message.get("body", b""))
        more = message.get("more_body", False)
    size = body.tell()
    body.seek(0)
    response: HttpResponse | Stream
    # The bytes of a query string are the client's; Django would raise for those that are no UTF-8.
    query = scope["query_string"].decode(errors="replace")
    request = ASGIRequest(scope | {"query_string": query}, body)
    if size > limit:
        response = failure(413, "too_large", f"The body is larger than {limit:,} bytes.")
    else:
        response = await threads.run(_respond, request)

    _add_headers(request, response)
    headers = [(name.encode(), value.encode("latin-1")) for name, value in response.items()]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    if isinstance(response, Stream):
        await _stream(response, receive, send)
    else:
        await send({"type": "http.response.body", "body": response.content})


def _respond(request: HttpRequest) -> HttpResponse | Stream:
    if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
        return _preflight(request)
    try:
        match = resolve(request.path_info)
    except Resolver404:
        return failure(404, "not_found", "There is no such endpoint. /api/docs lists them.")
    with translation.override(translation.get_language_from_request(request)):
        response: HttpResponse | Stream = match.func(request, **match.kwargs)
    if response.status_code == 405:
        allowed = response["Allow"]
        response = failure(405, "method_not_allowed", f"This endpoint takes {allowed}.")
        response["Allow"] = allowed
    return response


def _is_allowed_origin(request: HttpRequest) -> bool:
    return request.headers.get("Origin") in settings.COUNTERSIGN_ALLOWED_ORIGINS


def _preflight(request: HttpRequest) -> HttpResponse:
    if not _is_allowed_origin(request):
        return failure(403, "wrong_origin", "This origin is not in COUNTERSIGN_ALLOWED_ORIGINS.")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST, PATCH",
        "Access-Control-Allow-Headers": "Authorization, *",  # the wildcard leaves the first out
        "Access-Control-Max-Age": "600",
    }
    return HttpResponse(status=204, headers=headers)


def _add_headers(request: HttpRequest, response: HttpResponse | Stream) -> None:
    response.setdefault("Cache-Control", "no-store")
    response["X-Content-Type-Options"] = "nosniff"
    if isinstance(response, HttpResponse) and response.status_code != 204:
        response["Content-Length"] = len(response.content)
    if _is_allowed_origin(request):
        response["Access-Control-Allow-Origin"] = request.headers["Origin"]
        response["Access-Control-Expose-Headers"] = "*"


async def _stream(response: Stream, receive: Receive, send: Send) -> None:
    async def write(chunk: bytes) -> None:
        """Our server lets this wait while the client does not read."""
        await send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def pump() -> None:
        await write(b"")  # sends the headers
        async with aclosing(response.chunks) as chunks:
            async for chunk in chunks:
                await write(chunk)

    pumping = asyncio.create_task(pump())
    disconnect = asyncio.ensure_future(receive())
    ends: set[asyncio.Future[Any]] = {pumping, disconnect}
    last = b""
    try:
        if isinstance(response, EventStream):
            with watched(response.permit) as lapsed:
                while not await _any_done({*ends, lapsed}, KEEP_ALIVE_SECONDS):
                    await write(b": keep-alive\n\n")
                if lapsed.done() and not pumping.done():
                    last = response.farewell
        else:
            await _any_done(ends, None)
    finally:
        pumping.cancel()
        disconnect.cancel()
    if pumping.done() and (error := pumping.exception()):
        raise error  # the server drops the connection, so that a client cannot take it for the end
    await send({"type": "http.response.body", "body": last})


async def _any_done(futures: set[asyncio.Future[Any]], seconds: float | None) -> bool:
    done, _ = await asyncio.wait(futures, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    return bool(done)
