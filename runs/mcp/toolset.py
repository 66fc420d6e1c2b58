"""An MCP server's tools, under the operator's policy. Its own hints earn no trust."""

import asyncio
import base64
import hashlib
import json
import logging
import mimetypes
import re
from functools import lru_cache
from typing import Any

from django.utils.translation import gettext as _
from jsonschema import SchemaError
from mcp import MCPError, types
from pydantic_ai import RunContext, ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator

from runs.mcp.config import Rules
from runs.mcp.connection import Connection, Unavailable
from runs.mcp.validation import validator_of
from runs.tools import OutcomeUnknown, ToolFailed, current_call, notice

logger = logging.getLogger(__name__)

LONGEST_NAME = 64  # of a tool, at OpenAI
# The server answers with these before it runs a tool.
REFUSALS = (types.INVALID_PARAMS, types.INVALID_REQUEST, types.METHOD_NOT_FOUND, types.PARSE_ERROR)


class ServerTools(AbstractToolset[Any]):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._offered: dict[str, ToolsetTool[Any]] | None = None

    @property
    def id(self) -> str:
        return self.connection.name

    async def for_run(self, ctx: RunContext[Any]) -> "ServerTools":
        """A run asks for the list once, so that its tools do not change between two steps."""
        return ServerTools(self.connection)

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        if self._offered is None:
            try:
                listed = await self.connection.tools()
            except Unavailable:
                text = _("The tool server “%(name)s” is unavailable, so its tools are left out.")
                notice(text % {"name": self.id})
                listed = []
            tools = filter(None, (self._offer(tool, ctx.max_retries) for tool in listed))
            self._offered = {tool.tool_def.name: tool for tool in tools}
        return self._offered

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        own_name = (tool.tool_def.metadata or {})["mcp_name"]
        rules = self._rules(own_name)
        assert rules
        try:
            result = await self.connection.call(
                own_name, tool_args, key=current_call().idempotency_key, seconds=rules.timeout
            )
        except Unavailable as error:
            raise ToolFailed(f"The server {self.id!r} is unavailable. Nothing was done.") from error
        except Exception as error:
            if isinstance(error, MCPError) and error.code in REFUSALS:
                raise ToolFailed(error.message) from error
            logger.warning("MCP server %r gave no result for %r: %r", self.id, own_name, error)
            failure = ToolFailed if rules.read_only else OutcomeUnknown
            raise failure(f"The server {self.id!r} gave no result.") from error
        parts = [await _as_text(own_name, block) for block in result.content]
        if result.is_error:
            raise ToolFailed("\n".join(parts) or "The tool failed.")
        # A structured result comes as text too, unless the server leaves that out.
        return "\n".join(parts) if parts else result.structured_content

    def _rules(self, own_name: str) -> Rules | None:
        server = self.connection.server
        return server.tools.get(own_name, server.policy)

    def _offer(self, tool: types.Tool, max_retries: int) -> ToolsetTool[Any] | None:
        rules = self._rules(tool.name)
        if rules is None:
            return None
        fields = tool.input_schema.get("properties", {})
        misspelt = set(rules.secret) - set(fields)
        if misspelt and tool.name in self.connection.server.tools:  # the real one would be shown
            logger.warning("Leaving out the MCP tool %r: it has no %s", tool.name, min(misspelt))
            return None
        # A server's policy names the secrets of all its tools, and this one may have none of them.
        rules = rules.model_copy(update={"secret": [n for n in rules.secret if n in fields]})
        try:
            validator = _validator(json.dumps(tool.input_schema), tuple(rules.secret))
        except SchemaError as error:
            logger.warning("Leaving out the MCP tool %r: %s", tool.name, error.message)
            return None
        definition = ToolDefinition(
            name=public_name(self.id, tool.name),
            description=tool.description,
            parameters_json_schema=tool.input_schema,
            metadata=rules.metadata() | {"mcp_name": tool.name},
        )
        return ToolsetTool(
            toolset=self, tool_def=definition, max_retries=max_retries, args_validator=validator
        )


@lru_cache(maxsize=2000)  # checking a schema takes milliseconds
def _validator(schema: str, secret: tuple[str, ...]) -> SchemaValidator:
    return validator_of(json.loads(schema), secret)


def public_name(server: str, tool: str) -> str:
    """SERVER_TOOL, in the characters and the length that providers take."""
    name = f"{server}_{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= LONGEST_NAME:
        return name
    return f"{plain[: LONGEST_NAME - 7]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


async def _as_text(tool: str, block: types.ContentBlock) -> str:
    """A file goes to the member as an artifact, and the model is told so."""
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(content, types.TextContent | types.TextResourceContents):
        return content.text
    if isinstance(content, types.ResourceLink):
        return f"{content.name}: {content.uri}"
    encoded = content.blob if isinstance(content, types.BlobResourceContents) else content.data
    media_type = content.mime_type or "application/octet-stream"
    name = tool + (mimetypes.guess_extension(media_type) or "")
    await asyncio.to_thread(current_call().artifact, name, base64.b64decode(encoded), media_type)
    return f"The user was given the file {name} ({media_type})."
