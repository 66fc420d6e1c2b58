"""Puts the chunk filter into a model's HTTP client."""

from collections.abc import AsyncGenerator

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.wrapper import WrapperModel

from runs.worker.streams.chunks import ChunkFilter
from runs.worker.streams.tap import current_tap
from runs.worker.streams.transport import PacedTransport


def filter_streams(model: Model) -> None:
    """Whatever client the model was given stays, with its proxies, time-outs and credentials."""
    if isinstance(model, FallbackModel):
        for choice in model.models:
            filter_streams(choice)
    elif isinstance(model, WrapperModel):
        filter_streams(model.wrapped)
    elif isinstance(model, OpenAIChatModel):
        hooks = model.client._client.event_hooks["response"]
        if _on_response not in hooks:
            hooks.append(_on_response)


def pace_streams(model: Model) -> None:
    """For a model that we built. A proxy from the environment keeps its own transport."""
    if isinstance(model, OpenAIChatModel):
        model.client._client._transport = PacedTransport()


async def _on_response(response: httpx2.Response) -> None:
    is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
    if not is_stream or not response.url.path.endswith("/chat/completions"):
        return
    tap = current_tap.get()
    chunks = ChunkFilter(tap if tap and not tap.in_use else None)
    if tap:
        tap.in_use = True
    decoded = response.aiter_bytes

    async def filtered(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        async for data in decoded():
            if out := chunks.feed(data):
                yield out
        yield chunks.close()
        if not chunks.ended:  # pydantic-ai would take the cut for a finished answer
            raise httpx2.RemoteProtocolError("The stream closed before the answer ended.")

    response.aiter_bytes = filtered  # type: ignore[method-assign]
