"""Hooks the gate and the ledger into a pydantic-ai run, around all of the agent's own hooks."""

import json
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from uuid import UUID

from django.utils.translation import gettext as _
from pydantic import ValidationError
from pydantic_ai import (
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolCallPart,
    ToolDefinition,
    ToolFailed,
)
from pydantic_ai.capabilities import (
    AbstractCapability,
    CapabilityOrdering,
    RawToolArgs,
    WrapToolExecuteHandler,
    WrapToolValidateHandler,
)
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from runs import plans
from runs.arguments import MAX_CHARACTERS, BadArguments, secret_in_schema
from runs.log.parts import FINISHED
from runs.models import ToolCall
from runs.toolbox import Tool
from runs.worker import replies
from runs.worker.execution import Attempt, Executor

REQUIRES_APPROVAL = "countersign_requires_approval"


@dataclass
class Gated(AbstractCapability[Any]):
    """A call that must wait returns nothing, and the driver then discards the whole step."""

    executor: Executor
    calls: dict[str, ToolCall] = field(default_factory=dict)  # the response's, by provider id
    held: set[UUID] = field(default_factory=set)  # the calls that wait
    _barrier: bool = False

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return AsSigned(toolset, self)

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: RawToolArgs,
        handler: WrapToolValidateHandler,
    ) -> dict[str, Any]:
        row, tool = self._row(call), Tool(tool_def, ctx)
        if row.status in FINISHED or row.status == "unknown":
            return {}
        try:
            if row.arguments:
                text = tool.spelling_of(row)
                return tool.validate(text) if row.status == "running" else await handler(text)
            if isinstance(args, str) and len(args) > 2 * MAX_CHARACTERS:
                raise BadArguments(f"The arguments are longer than {MAX_CHARACTERS:,} characters.")
            validated = await handler(args)
            given = json.loads(args or "{}") if isinstance(args, str) else args
            plans.freeze(row, tool, given, validated)
            return validated
        except (ApprovalRequired, CallDeferred):
            raise
        except Exception as error:
            if not row.arguments:  # never saved: it tells the ledger which secrets to hide
                row.arguments = json.dumps(call.args_as_dict())
                row.secret = [*tool.policy.secret, *secret_in_schema(tool.schema)]
            if isinstance(error, ValidationError):
                error = BadArguments(plans.describe(plans.field_errors(error, row)))
            await self.executor.refuse(row, error)
            raise ToolFailed(row.reply) from None

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        row = self._row(call)
        # A sequential tool may not overtake a call that waits, nor be overtaken while it does.
        if row.status not in FINISHED and self.held and (self._barrier or tool_def.sequential):
            return self._hold(row, tool_def)
        row.gated |= ctx.tool_call_approved or REQUIRES_APPROVAL in (tool_def.metadata or {})
        await self.executor.advance(Attempt(row, Tool(tool_def, ctx), args, partial(handler, args)))
        if row.status == "completed":
            return replies.replay(row)
        if row.status in FINISHED:
            raise ToolFailed(row.reply)
        return self._hold(row, tool_def)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        """A validator's `ApprovalRequired` is passed on to our gate, which asks the requester."""
        unsupported = ToolFailed(_("The tool runs in another program, which is not supported."))
        return DeferredToolResults(
            approvals={call.tool_call_id: True for call in requests.approvals},
            calls={call.tool_call_id: unsupported for call in requests.calls},
        )

    def _hold(self, row: ToolCall, tool_def: ToolDefinition) -> Any:
        self.held.add(row.id)
        self._barrier |= tool_def.sequential

    def _row(self, call: ToolCallPart) -> ToolCall:
        row = self.calls.get(call.tool_call_id)
        if row is None or row.name != call.tool_name:
            raise ToolFailed("Only a call that the model made itself can pass the gate.")
        return row


@dataclass
class AsSigned(WrapperToolset[Any]):
    """The last stop before a tool, after all of the agent's own hooks."""

    gated: Gated

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {name: _in_turn(tool) for name, tool in (await super().get_tools(ctx)).items()}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        row = self.gated.calls.get(ctx.tool_call_id or "")
        if row and row.gated:
            if not Tool(tool.tool_def, ctx).matches(row, tool_args):
                raise ToolFailed(_("A hook changed the arguments after they were signed."))
            ctx = replace(ctx, tool_call_approved=True)
        return await super().call_tool(name, tool_args, ctx, tool)


def _in_turn(tool: ToolsetTool[Any]) -> ToolsetTool[Any]:
    """pydantic-ai would take a `requires_approval` call last, after any sequential one."""
    if tool.tool_def.kind != "unapproved":
        return tool
    metadata = {**(tool.tool_def.metadata or {}), REQUIRES_APPROVAL: True}
    return replace(tool, tool_def=replace(tool.tool_def, kind="function", metadata=metadata))
