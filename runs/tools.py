"""The public API for agent authors. docs/agents.md describes it."""

from pydantic_ai import ToolFailed

from runs.agents import setup
from runs.calls import Call, OutcomeUnknown, current_call, notice
from runs.log.events import Preview
from runs.policy import policy

__all__ = [
    "Call",
    "OutcomeUnknown",
    "Preview",
    "ToolFailed",
    "current_call",
    "notice",
    "policy",
    "setup",
]
