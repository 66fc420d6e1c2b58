"""An agent's tools as the gate needs them: schema, validator and policy, inside a run or not."""

import inspect
import json
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from pydantic import ValidationError
from pydantic_ai import Agent, FunctionToolset, RunContext, ToolDefinition, UserError
from pydantic_ai import Tool as DeclaredTool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import AbstractToolset

from runs import arguments
from runs.agents import AgentSetup
from runs.arguments import BadArguments
from runs.models import ToolCall
from runs.policy import METADATA_KEY, Policy
from runs.threads import tool_threads

# pydantic-ai's own tools, which only reveal more tools to the model.
BOOKKEEPING_KINDS = ("tool-search", "capability-load")


@dataclass(frozen=True)
class Tool:
    definition: ToolDefinition
    context: RunContext[Any]

    @property
    def policy(self) -> Policy:
        return policy_of(self.definition)

    @property
    def schema(self) -> dict[str, Any]:
        return self.definition.parameters_json_schema

    def validate(self, text: str) -> dict[str, Any]:
        """Python values for JSON arguments. Raises pydantic's ValidationError."""
        assert self.context.tool_manager and self.context.tool_manager.tools
        validator = self.context.tool_manager.tools[self.definition.name].args_validator
        validated: dict[str, Any] = validator.validate_json(
            text, context=self.context.validation_context
        )
        return validated

    def spelling_of(self, call: ToolCall) -> str:
        """JSON that validates to exactly the call's frozen arguments."""
        for text in arguments.spellings(call):
            try:
                if self.matches(call, self.validate(text)):
                    return text
            except (ValidationError, BadArguments):
                continue
        raise BadArguments("The tool has changed, and no longer takes these exact arguments.")

    def matches(self, call: ToolCall, validated: dict[str, Any]) -> bool:
        # Compared as text, because Python takes 1, 1.0 and True for equal.
        frozen = arguments.freeze(validated, self.schema).values
        stored = json.loads(call.arguments)
        return json.dumps(frozen, sort_keys=True) == json.dumps(stored, sort_keys=True)


def policy_of(definition: ToolDefinition) -> Policy:
    if definition.tool_kind in BOOKKEEPING_KINDS:
        return Policy(read_only=True)
    declared: Policy = (definition.metadata or {}).get(METADATA_KEY, Policy())
    return declared


def declared_tools(agent: Agent[Any, Any]) -> list[DeclaredTool[Any]]:
    """The Python tools that are known without running the agent."""
    tools: list[DeclaredTool[Any]] = []

    def collect(toolset: AbstractToolset[Any]) -> None:
        if isinstance(toolset, FunctionToolset):
            tools.extend(toolset.tools.values())

    for toolset in agent.toolsets:
        toolset.apply(collect)
    return tools


async def build_deps(setup: AgentSetup, user: User) -> Any:
    if setup.deps is None:
        return None
    deps = await tool_threads.run(setup.deps, user)
    return await deps if inspect.isawaitable(deps) else deps


async def find_tool(setup: AgentSetup, name: str, user: User) -> Tool | None:
    """The tool as a run of this user would be offered it. No model is asked."""
    deps = await build_deps(setup, user)
    try:
        await setup.agent.run(name, model=TestModel(), deps=deps, capabilities=[_StopAtModel()])
    except _Offered as offered:
        manager = offered.context.tool_manager
        definition = manager.get_tool_def(name) if manager else None
        return Tool(definition, offered.context) if definition else None
    raise UserError("The agent answered without a model request.")


class _Offered(Exception):
    def __init__(self, context: RunContext[Any]) -> None:
        self.context = context


class _StopAtModel(AbstractCapability[Any]):
    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        raise _Offered(ctx)
