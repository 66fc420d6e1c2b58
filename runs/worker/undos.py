"""Drives the undos of a run that is at rest."""

import json
from functools import partial

from django.utils.translation import gettext as _
from pydantic_ai import ToolFailed

from runs.agents import agents
from runs.log.parts import FINISHED
from runs.models import Run, ToolCall
from runs.policy import evaluate
from runs.threads import readers, tool_threads
from runs.toolbox import find_tool
from runs.worker.execution import Attempt, Executor


async def drive_undos(executor: Executor) -> None:
    for call in await readers.run(_open_undos, executor.claim.run):
        try:
            attempt = await _attempt(call)
        except Exception as error:
            await executor.refuse(call, error)
        else:
            await executor.advance(attempt)


def _open_undos(run: Run) -> list[ToolCall]:
    undos = run.calls.filter(undoes__isnull=False).exclude(status__in=[*FINISHED, "unknown"])
    return list(undos.select_related("undoes").order_by("created_at"))


async def _attempt(call: ToolCall) -> Attempt:
    assert call.undoes is not None
    setup, user = agents().get(call.run.agent), call.run.user
    tool = await find_tool(setup, call.name, user) if setup and user else None
    if tool is None or tool.policy.undo is None:
        raise ToolFailed(_("The tool, or its undo, is no longer available."))
    values = tool.validate(tool.spelling_of(call))
    result = json.loads(call.undoes.result or "null")  # a settled call has none
    undo = partial(tool_threads.run, evaluate, tool.policy.undo, values, result=result)
    return Attempt(call, tool, values, undo)
