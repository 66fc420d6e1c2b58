"""Responses whose body the gateway sends bit by bit, from the event loop."""

from collections.abc import AsyncGenerator
from typing import Any

from django.http import StreamingHttpResponse

from runs.api.permits import Permit

Chunks = AsyncGenerator[bytes, None]

# For the OpenAPI description of an operation that answers with an EventStream.
STREAMS: dict[str, Any] = {"responses": {200: {"content": {"text/event-stream": {}}}}}


class Stream(StreamingHttpResponse):
    def __init__(self, chunks: Chunks, content_type: str) -> None:
        super().__init__(chunks, content_type=content_type)
        self.chunks = chunks


class EventStream(Stream):
    """Server-sent events. Each chunk holds whole events, so a comment can go between any two.

    If `permit` lapses, the stream ends with `farewell`.
    """

    def __init__(self, chunks: Chunks, permit: Permit, farewell: bytes = b"") -> None:
        super().__init__(chunks, "text/event-stream")
        self.permit = permit
        self.farewell = farewell
        self["Cache-Control"] = "no-store, no-transform"
        self["X-Accel-Buffering"] = "no"  # or nginx would hold events back
