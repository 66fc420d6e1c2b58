"""Takes calls through the gate and the ledger, for an agent's tools and for undos alike."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.db import OperationalError
from django.utils.translation import gettext as _
from pydantic_ai import ApprovalRequired

from runs import plans
from runs.calls import Asking, Call, calling
from runs.gate import Proposal, gate
from runs.log import events
from runs.log.append import Log, locked
from runs.log.parts import FINISHED, QuestionPart
from runs.models import Status, ToolCall
from runs.policy import seconds
from runs.threads import tool_threads
from runs.toolbox import Tool
from runs.worker import ledger, outcomes, replies
from runs.worker.claims import Claim, Lost, holds
from runs.worker.dispatch import wake
from runs.worker.starts import Start, begin
from runs.worker.writer import Writer

logger = logging.getLogger(__name__)

# An outcome exists only in memory until it is stored, so it outwaits a database restart.
OUTCOME_ATTEMPTS = 60

Invoke = Callable[[], Awaitable[Any]]
Change = Callable[[Log], None]


@dataclass
class Attempt:
    call: ToolCall
    tool: Tool
    values: dict[str, Any]
    invoke: Invoke


class Executor:
    """Executes one claim's calls, and collects what the run must wait for."""

    def __init__(
        self, claim: Claim, writer: Writer, outlive: Callable[[Coroutine[Any, Any, None]], None]
    ) -> None:
        self.claim = claim
        self.halting = False
        self.in_flight: set[asyncio.Task[None]] = set()
        self._writer = writer
        self._outlive = outlive
        self._to_ask: dict[ToolCall, Proposal] = {}
        self._questions: list[events.QuestionAsked] = []
        self._artifacts: list[tuple[ToolCall, events.ArtifactCreated]] = []

    async def advance(self, attempt: Attempt) -> None:
        """Bring a call as far as it can go. Afterwards it is finished, or the run must wait."""
        call = attempt.call
        if call.status not in FINISHED and call.status != "unknown":
            try:
                start = await plans.in_time(Start.prepare, call, attempt.tool, attempt.values)
            except Exception as error:
                await self.refuse(call, error)
            else:
                # Shielded, because cancelling would not stop a tool, only lose its outcome.
                task = asyncio.create_task(self._execute(attempt, start))
                self.in_flight.add(task)
                task.add_done_callback(self.in_flight.discard)
                await asyncio.shield(task)

    async def refuse(self, call: ToolCall, error: BaseException) -> None:
        """End a call that cannot be executed at all."""
        await self._record(call, partial(outcomes.refuse, call=call, error=error))

    async def settle_down(self) -> None:
        """Wait for the tools that have begun."""
        await asyncio.gather(*self.in_flight, return_exceptions=True)

    def park(self, log: Log) -> None:
        """Ask what there is to ask, in the transaction that lets the run wait."""
        for call, proposal in self._to_ask.items():
            gate().ask(log, call, proposal)
        for question in self._questions:
            if question.question_id not in log.state.parts:
                log.append(question)
        # A mark means that something was decided meanwhile, so the run goes round again.
        if log.state.status == Status.RUNNING and not log.run.due:
            log.append(events.RunWaiting())

    async def _execute(self, attempt: Attempt, start: Start) -> None:
        call = attempt.call
        if self.halting:
            return
        context = await self._writer.write(
            self.claim, partial(self._begin, attempt=attempt, start=start), stopping=True
        )
        if context is None:
            return
        work = asyncio.create_task(self._work(attempt, context))
        limit = seconds(attempt.tool.policy.timeout)
        await asyncio.wait([work], timeout=limit)
        if work.done():
            await self._record(call, work.result())
        elif call.effect:
            await self._record(
                call, partial(ledger.mark_unknown, call=call, cause="timeout", alive=True)
            )
            self._outlive(self._record_late(call, work))
        else:
            work.cancel()
            error = _("The tool did not answer within %(seconds)g seconds.") % {"seconds": limit}
            await self._record(call, partial(ledger.fail, call=call, error=error))

    def _begin(self, log: Log, attempt: Attempt, start: Start) -> Call | None:
        call = attempt.call
        verdict = begin(log, call, start)
        call.status = ledger.part_of(log, call).status
        if verdict == "ask" and start.proposal:
            self._to_ask[call] = start.proposal
        if verdict != "go":
            return None
        signed = log.state.last_approval(call.id)
        questions = {question.id: question for question in log.state.all(QuestionPart)}
        return replace(
            plans.context_of(call),
            preview=signed.plan.preview if signed else None,
            _report=partial(self._report, call),
            _questions=questions if start.repeatable else None,
        )

    async def _work(self, attempt: Attempt, context: Call) -> Change:
        """Run the tool, and return the write that records what came of it."""
        call, tool = attempt.call, attempt.tool
        try:
            with calling(context):
                returned = await attempt.invoke()
        except Asking as asking:
            return partial(self._pause, call=call, request=asking.question)
        except ApprovalRequired as error:
            if call.gated:
                return partial(outcomes.fail, call=call, error=error)
            return await self._ask_for(attempt)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return partial(outcomes.fail, call=call, error=error)
        summary = None if call.undoes_id else tool.policy.done
        if call.edited:  # the sentence on record describes the arguments from before the edit
            summary = summary or tool.policy.doing
        try:
            reply = await tool_threads.run(
                replies.describe, call, context, returned, summary, attempt.values
            )
        except Exception as error:
            logger.error("The result of %s could not be kept: %s", call.name, type(error).__name__)
            reply = replies.lost(call)
        result = reply.for_undo if tool.policy.undo else ""
        return partial(
            ledger.complete, call=call, outcome=reply.event, reply=reply.for_model, result=result
        )

    async def _ask_for(self, attempt: Attempt) -> Change:
        """The tool itself declined to go on without an approval."""
        call = attempt.call
        call.gated = True
        try:
            proposal = await plans.in_time(plans.propose, call, attempt.tool, attempt.values)
        except Exception as error:
            return partial(outcomes.fail, call=call, error=error)
        assert proposal is not None
        return partial(self._pause, call=call, request=proposal)

    def _pause(self, log: Log, call: ToolCall, request: events.QuestionAsked | Proposal) -> None:
        if ledger.part_of(log, call).alive:  # it timed out first, so it is too late to ask
            ledger.mark_unknown(log, call, "timeout")
            return
        ledger.pause(call)
        if isinstance(request, Proposal):
            self._to_ask[call] = request
        else:
            self._questions.append(outcomes.without_secrets(request, call))

    def _report(self, call: ToolCall, payload: events.Payload) -> None:
        if isinstance(payload, events.ArtifactCreated):
            self._artifacts.append((call, payload))
        self._writer.post(self.claim, partial(outcomes.report, call=call, payload=payload))

    async def _record_late(self, call: ToolCall, work: Awaitable[Change]) -> None:
        outcome = await work

        def with_artifacts(log: Log) -> None:
            """Its reports have been dropped since the time-out, but these are its results."""
            for maker, artifact in self._artifacts:
                if maker is call:
                    outcomes.add_artifact(log, call, artifact)
            outcome(log)

        try:
            await self._record(call, with_artifacts)
        except Lost:
            logger.warning("The late outcome of %s came after its worker was given up", call.name)

    async def _record(self, call: ToolCall, change: Change) -> None:
        for attempts_left in reversed(range(OUTCOME_ATTEMPTS)):
            try:
                return await self._writer.thread.run(self._store, call, change)
            except OperationalError:
                if not attempts_left:
                    raise
                await asyncio.sleep(1)

    def _store(self, call: ToolCall, change: Change) -> None:
        with locked(call.run_id) as log:
            part = ledger.part_of(log, call)
            # A timed-out tool outlives its claim, and may write for as long as it counts as alive.
            if not holds(self.claim, log.run) and not part.alive:
                raise Lost
            is_late = part.alive
            if part.status not in FINISHED:
                change(log)
            status = part.status
            if is_late and status in FINISHED:
                wake(log)
        # The step has no result for a late call, so it must still end as if the call waited.
        if not is_late:
            call.status = status
