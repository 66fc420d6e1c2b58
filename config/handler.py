"""Serves Django's views from ASGI with one hop to a shared thread.

Django's own handler starts a thread and a connection for each request, and hops to that thread
twice for each middleware. That costs more than most of our views do.
"""

import asyncio

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from asgiref.typing import ASGIReceiveCallable as Receive
from asgiref.typing import ASGISendCallable as Send
from asgiref.typing import Scope
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.http import HttpRequest, HttpResponseBase
from servestatic.middleware import ServeStaticMiddleware

from runs.threads import BriefThreads


class PageHandler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        self._threads = BriefThreads(8, "page")
        self._respond = ServeStaticMiddleware(self._run_view)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        with body:
            request, refusal = self.create_request(scope, body)
            response = refusal or await self._respond(request)
            if response.streaming:
                await self._stream(response, receive, send)
            else:
                await self.send_response(response, send)
                response.close()

    async def _run_view(self, request: HttpRequest) -> HttpResponseBase:
        return await self._threads.run(self.get_response, request)

    async def _stream(self, response: HttpResponseBase, receive: Receive, send: Send) -> None:
        """A download gets a thread of its own for its reads, and stops when its client leaves."""
        async with ThreadSensitiveContext():
            sending = asyncio.create_task(self.send_response(response, send))
            leaving = asyncio.ensure_future(receive())
            leaving.add_done_callback(lambda _: sending.cancel())
            try:
                await asyncio.wait([sending])
            finally:
                leaving.cancel()
                await sync_to_async(response.close)()
        if not sending.cancelled():
            sending.result()
