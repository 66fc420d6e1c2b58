"""The Vercel AI SDK's UI message stream. A run is one assistant message, under the run's id."""

from contextlib import suppress
from typing import Any, Literal
from uuid import UUID

from django.http import HttpResponse
from django.utils.translation import gettext as _
from ninja import Router
from pydantic import BaseModel, Field, StrictBool
from pydantic_ai.ui.vercel_ai import response_types as wire
from pydantic_core import from_json

from runs.api.auth import ApiRequest
from runs.api.errors import answers, parse
from runs.api.protocols.chats import Chat, describe, own_approvals, prompt_of
from runs.api.protocols.relay import Relay
from runs.api.responses import STREAMS, EventStream
from runs.api.schemas import Name
from runs.log.parts import DataPart, MessagePart, Part, SourcePart, ToolPart
from runs.log.read import read_state
from runs.models import Run, Status
from runs.refusals import Invalid

router = Router(tags=["AI SDK"])


class Decision(BaseModel):
    id: UUID
    approved: StrictBool
    reason: str | None = None


class UIMessage(BaseModel):
    id: str | None = None
    role: Literal["system", "user", "assistant"]
    parts: list[dict[str, Any]]


class ChatRequest(BaseModel):
    id: Name
    messages: list[UIMessage] = Field(min_length=1)
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"


class ApprovalRequest(wire.ToolApprovalRequestChunk):
    approval_descriptor: dict[str, Any]
    reason: str


class ResetStep(wire.BaseChunk):
    type: Literal["reset-step"] = "reset-step"


@router.post("/{agent}", response=answers(), openapi_extra=STREAMS)
def chat(request: ApiRequest, agent: Name, body: ChatRequest, reset: bool = True) -> EventStream:
    """Reads only the last message: a new one from the user, or decisions on approvals.

    Set `reset=false` for clients before `ai` 7.1, which reject the chunk `reset-step`.
    """
    chat = Chat(request.user, agent, body.id)
    last = body.messages[-1]
    if last.role == "user":
        run = chat.send(last.id, prompt_of(last.parts), again=body.trigger == "regenerate-message")
        return MessageRelay(run, reset).respond(request.auth)

    responded = [part for part in last.parts if part.get("state") == "approval-responded"]
    decisions = [parse(Decision, part.get("approval"), "approval") for part in responded]
    if not decisions:
        message = _("The last message must be the user's, or hold a decision on an approval.")
        raise Invalid("nothing_to_do", message)
    run = chat.run_that_asked(decisions[0].id)
    state = read_state(run)
    for decision in {decision.id: decision for decision in decisions}.values():
        verdict: Literal["approve", "reject"] = "approve" if decision.approved else "reject"
        chat.decide(state, decision.id, verdict, decision.reason)
    run.refresh_from_db()
    relay = MessageRelay(run, reset)
    relay.continue_from(last, decisions[0].id)
    return relay.respond(request.auth)


@router.get("/{agent}/{path:chat_id}/stream", response=answers() | {204: None}, openapi_extra=STREAMS)
def resume_chat(
    request: ApiRequest, agent: Name, chat_id: Name, reset: bool = True
) -> EventStream | HttpResponse:
    """Replays the whole message that is under way and follows it, or answers 204."""
    run = Chat(request.user, agent, chat_id).active_run()
    return MessageRelay(run, reset).respond(request.auth) if run else HttpResponse(status=204)


class MessageRelay(Relay):
    headers = {"x-vercel-ai-ui-message-stream": "v1"}
    ending = b"data: [DONE]\n\n"

    def __init__(self, run: Run, can_reset: bool) -> None:
        super().__init__(run)
        self.can_reset = can_reset
        self.in_step = False

    def continue_from(self, message: UIMessage, approval_id: UUID) -> None:
        """The client adds to the message that it has, so it must get only the rest."""
        self.in_step = True
        for part in self.state.parts.values():
            if part.id == str(approval_id):
                break
            if isinstance(part, MessagePart):  # its text parts have no ids to go by
                self.done.add(part.id)
        for held in message.parts:
            if "sourceId" in held:
                self.done.add(str(held["sourceId"]))
            elif str(held.get("state")).startswith("output-"):
                self.done.add(str(held.get("toolCallId")))
            elif "toolCallId" in held:
                self.inputs[str(held["toolCallId"])] = held.get("input")

    def begin(self) -> None:
        self.send(wire.StartChunk(message_id=self.state.id))

    def text_start(self, message_id: str) -> None:
        self._next_step()  # so that a reset takes back this text and no more
        self.send(wire.TextStartChunk(id=message_id))

    def text(self, message_id: str, text: str) -> None:
        self.send(wire.TextDeltaChunk(id=message_id, delta=text))

    def text_end(self, message_id: str) -> None:
        self.send(wire.TextEndChunk(id=message_id))

    def retract(self, message: MessagePart) -> None:
        if self.can_reset:
            self.send(ResetStep())
        else:
            self.send(wire.DataChunk(type="data-interrupted", id=message.id, data={}))

    def call(self, tool: ToolPart, arguments: dict[str, Any]) -> None:
        if not self.in_step:
            self._next_step()
        # "Provider executed" keeps the client from running the tool itself, in `onToolCall`.
        self.send(
            wire.ToolInputAvailableChunk(
                tool_call_id=tool.id, tool_name=tool.name, input=arguments, provider_executed=True
            )
        )

    def result(self, tool: ToolPart) -> None:
        if tool.status == "completed":
            self.send(wire.ToolOutputAvailableChunk(tool_call_id=tool.id, output=_output(tool)))
        elif tool.status == "denied":
            self.send(wire.ToolOutputDeniedChunk(tool_call_id=tool.id))
        else:
            self.send(wire.ToolOutputErrorChunk(tool_call_id=tool.id, error_text=tool.error))

    def other(self, part: Part, data: dict[str, Any]) -> None:
        if isinstance(part, SourcePart) and part.url.startswith(("https://", "http://")):
            self.send(wire.SourceUrlChunk(source_id=part.id, url=part.url, title=part.title))
        elif isinstance(part, SourcePart):
            kind = "text/plain"
            self.send(wire.SourceDocumentChunk(source_id=part.id, title=part.title, media_type=kind))
        elif isinstance(part, DataPart):
            data = {"name": part.name, "value": part.value}
            self.send(wire.DataChunk(type="data-custom", id=part.id, data=data))
        else:
            self.send(wire.DataChunk(type=f"data-{part.type}", id=part.id, data=data))

    def hand_over(self) -> bool:
        approvals = own_approvals(self.state)
        for approval in approvals:
            plan = approval.plan
            self.show_call(plan.call_id)
            self.send(
                ApprovalRequest(
                    approval_id=approval.id,
                    tool_call_id=plan.call_id,
                    approval_descriptor=describe(approval),
                    reason=plan.preview.action,
                )
            )
        if approvals:
            self._end_step()
            self.send(wire.FinishChunk(finish_reason="tool-calls"))
        return bool(approvals)

    def finish(self) -> None:
        self._end_step()
        if self.state.status == Status.CANCELLED:
            self.send(wire.AbortChunk())
        elif self.state.problem:
            is_length = self.state.problem.code == "length"
            self.send(wire.FinishChunk(finish_reason="length" if is_length else "other"))
        else:
            self.send(wire.FinishChunk(finish_reason="stop"))

    def fail(self, code: str, message: str) -> None:
        self.send(wire.ErrorChunk(error_text=message))

    def _next_step(self) -> None:
        self._end_step()
        self.send(wire.StartStepChunk())
        self.in_step = True

    def _end_step(self) -> None:
        if self.in_step:
            self.send(wire.FinishStepChunk())


def _output(tool: ToolPart) -> Any:
    """An object or a list comes as such, unless the log has only the start of it."""
    if tool.result.startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(tool.result, allow_inf_nan=False)
    return tool.result
