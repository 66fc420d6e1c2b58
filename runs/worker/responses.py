"""Streams one response of the model into the log."""

import asyncio
import time
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings
from pydantic_ai import (
    AgentRun,
    ModelRequestNode,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ToolCallPart,
)
from pydantic_ai.models.openai import OpenAIChatModel

from runs.log import events
from runs.log.append import Log
from runs.log.storable import storable, storable_text
from runs.models import ToolCall
from runs.worker import endings, ledger
from runs.worker.claims import Claim, Lost
from runs.worker.streams.tap import Tap, current_tap
from runs.worker.window import Shift
from runs.worker.writer import Writer

MAX_TEXT_CHARACTERS = 2_000_000
MAX_CALLS = 200
SILENCE_PRECISION_SECONDS = 1.0  # moving the timer for every chunk would cost more than the chunk


class SilentProvider(Exception):
    pass


class CutResponse(Exception):
    """The stream closed cleanly, but before the response's end."""


class Runaway(Exception):
    """The response is larger than any that a working model writes."""


class Response:
    def __init__(self, claim: Claim, writer: Writer, run: AgentRun[Any, Any]) -> None:
        self.calls: list[ToolCall] = []
        self._claim = claim
        self._writer = writer
        self._run = run
        self._message_id = str(uuid4())
        self._first_text = ""  # committed at once; the rest waits for the window
        self._silence = asyncio.timeout(settings.COUNTERSIGN_MODEL_TIMEOUT)
        self._heard_at = 0.0
        self._length = 0
        self._half_pair = ""
        self._announced: dict[int, events.ToolRequested] = {}
        self._began = time.monotonic()
        self._step: events.StepCompleted | None = None

    async def stream(self, node: ModelRequestNode[Any, Any]) -> None:
        tap = Tap(self._add_text, self._at_close, allowed=self._is_unobserved())
        token = current_tap.set(tap)
        try:
            async with self._silence, node.stream(self._run.ctx) as stream:
                async for event in stream:
                    self._heard()
                    match event:
                        case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                            self._add_text(tap.unlogged(text))
                        case PartStartEvent(part=TextPart(content=text)):
                            self._add_text(("\n\n" if self._length else "") + tap.unlogged(text))
                        case PartStartEvent(part=ToolCallPart() as call, index=index):
                            await self._announce(call, index)
                    if self._first_text and not tap.flowing:
                        await self._writer.write(self._claim, self._start_message)
                        tap.flowing = True
        except TimeoutError as error:
            raise SilentProvider from error
        finally:
            current_tap.reset(token)

    def finish(self, response: ModelResponse, used_ids: Collection[str]) -> None:
        """Make the response fit to store and to send again, and give each call a ledger row."""
        if _is_cut(response):
            raise CutResponse
        if response.finish_reason == "length":
            # A call may have been cut anywhere, even before its arguments began.
            response.parts = [p for p in response.parts if not isinstance(p, ToolCallPart)]
        seen = set(used_ids)
        announced = list(self._announced.values())
        for part in response.parts:
            if isinstance(part, TextPart | ThinkingPart):
                part.content = storable_text(part.content)
            elif isinstance(part, ToolCallPart):
                _repair(part, seen)
                if not self._is_output(part):
                    self.calls.append(self._row(part, announced))
        usage = response.usage
        self._step = events.StepCompleted(
            model=response.model_name or "",
            seconds=round(time.monotonic() - self._began, 3),
            usage=events.Usage(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost=None if usage.cost is None else float(usage.cost),
            ),
        )

    def record(self, log: Log) -> None:
        """Commits together with the response's checkpoint, before any gate or tool."""
        assert self._step is not None
        endings.close_message(log, "completed")
        ToolCall.objects.bulk_create(self.calls)
        for call in self.calls:
            if str(call.id) not in log.state.parts:
                log.append(events.ToolRequested(call_id=str(call.id), name=call.name))
        ledger.drop_half_streamed(log)
        log.append(self._step)
        log.run.crashes = 0

    @cached_property
    def _shift(self) -> Shift:
        """Joined once text flows, because the window counts only the streams that have some."""
        return self._writer.window.join()

    def _at_close(self, resume: Callable[[], None]) -> None:
        self._writer.window.at_close(self._shift, resume)

    def _is_unobserved(self) -> bool:
        """Whether none of the agent's own code sees or changes the stream on its way here."""
        deps = self._run.ctx.deps
        hooks = deps.root_capability
        is_hooked = hooks.has_wrap_run_event_stream or hooks.has_on_event
        return type(deps.model) is OpenAIChatModel and not is_hooked

    def _heard(self) -> None:
        now = asyncio.get_running_loop().time()
        if now - self._heard_at > SILENCE_PRECISION_SECONDS and not self._silence.expired():
            self._heard_at = now
            limit = settings.COUNTERSIGN_MODEL_TIMEOUT
            self._silence.reschedule(now + limit + SILENCE_PRECISION_SECONDS)

    def _add_text(self, text: str) -> None:
        if self._claim.broken:
            raise Lost
        self._heard()
        # Some providers split a surrogate pair between two chunks.
        text, self._half_pair = self._half_pair + text, ""
        if text and "\ud800" <= text[-1] <= "\udbff":
            text, self._half_pair = text[:-1], text[-1]
        text = storable_text(text)
        if not text or (not self._length and text.isspace()):
            return
        self._length += len(text)
        if self._length > MAX_TEXT_CHARACTERS:
            raise Runaway
        if self._first_text:
            self._writer.text(self._claim, self._shift, self._message_id, text)
        else:
            self._first_text = text

    def _start_message(self, log: Log) -> None:
        log.append(events.MessageStarted(message_id=self._message_id))
        log.append(events.MessageDelta(message_id=self._message_id, text=self._first_text))

    async def _announce(self, call: ToolCallPart, index: int) -> None:
        if index in self._announced or self._is_output(call):
            return
        if len(self._announced) >= MAX_CALLS:
            raise Runaway
        requested = events.ToolRequested(call_id=str(uuid4()), name=_name(call))
        self._announced[index] = requested
        await self._writer.write(self._claim, lambda log: log.append(requested))

    def _is_output(self, call: ToolCallPart) -> bool:
        definition = self._run.ctx.deps.tool_manager.get_tool_def(call.tool_name)
        return definition is not None and definition.kind == "output"

    def _row(self, call: ToolCallPart, announced: list[events.ToolRequested]) -> ToolCall:
        row = ToolCall(run=self._claim.run, name=call.tool_name, provider_id=call.tool_call_id)
        if requested := next((item for item in announced if item.name == row.name), None):
            announced.remove(requested)
            row.id = UUID(requested.call_id)
        return row


def _is_cut(response: ModelResponse) -> bool:
    """Chat completions are judged by their bytes; the other streams say how they ended."""
    is_unexplained = response.finish_reason is None and response.provider_name == "anthropic"
    return response.state == "incomplete" or (is_unexplained and response.state != "suspended")


def _name(call: ToolCallPart) -> str:
    return storable_text(call.tool_name)[:200]


def _repair(call: ToolCallPart, seen: set[str]) -> None:
    """Providers reuse and omit ids. Theirs is kept where it is unique, since some expect it."""
    call.tool_name = _name(call)
    call.args = storable(call.args)
    call.tool_call_id = storable_text(call.tool_call_id)
    if not call.tool_call_id or call.tool_call_id in seen:
        call.tool_call_id = uuid4().hex[:9]  # the one length that every provider takes
    seen.add(call.tool_call_id)
