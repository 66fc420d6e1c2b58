"""Watches the bytes of OpenAI-compatible chat streams, where a cut can be told from an end."""

import re
from collections.abc import AsyncIterator

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.wrapper import WrapperModel

# Some servers end a whole answer with only one of the two. Inside a JSON string, quotes and
# newlines are escaped, so the model's own text cannot match.
_END = re.compile(rb'\ndata: ?\[DONE\]|"finish_reason": ?"[^"]')


def adopt(model: Model) -> None:
    """Watch the streams of `model`, on whatever HTTP client it was given."""
    if isinstance(model, FallbackModel):
        for choice in model.models:
            adopt(choice)
    elif isinstance(model, WrapperModel):
        adopt(model.wrapped)
    elif isinstance(model, OpenAIChatModel):
        hooks = model.client._client.event_hooks["response"]
        if _watch not in hooks:
            hooks.append(_watch)


async def _watch(response: httpx2.Response) -> None:
    is_stream = response.headers.get("content-type", "").startswith("text/event-stream")
    if is_stream and response.url.path.endswith("/chat/completions"):
        decoded = response.aiter_bytes
        response.aiter_bytes = lambda chunk_size=None: _until_the_end(decoded())  # type: ignore[method-assign, misc]


async def _until_the_end(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    ended, tail = False, b"\n"
    async for chunk in chunks:
        ended = ended or bool(_END.search(tail + chunk))
        tail = (tail + chunk)[-20:]
        yield chunk
    if not ended:
        raise httpx2.RemoteProtocolError("The stream closed before the answer ended.")
