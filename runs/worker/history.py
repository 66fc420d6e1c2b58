"""The messages that a model is sent: earlier turns, made valid, then the run's checkpoints."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolReturnPart,
    UserPromptPart,
)

from runs.log.parts import MessagePart
from runs.log.read import read_states
from runs.models import Checkpoint, Run, Status, ToolCall
from runs.prepared import Prepared
from runs.worker import replies

# More than this is never read, so a long conversation costs no more per run than a short one.
MAX_TURNS = 200

# A run that was withdrawn from the queue was never taken, and never reached the model.
# One that was too long by itself would only push all the others out.
_taken_runs = Prepared(
    lambda conversation, last: (
        Run.objects.filter(conversation_id=conversation, number__lte=last, epoch__gt=0)
        .exclude(failure="context_too_long")
        .only("number", "prompt", "status", "regenerates", "history_from")
        .order_by("-number")[: MAX_TURNS + 1]
    )
)
_checkpoints_between = Prepared(
    lambda conversation, first, last: (
        Checkpoint.objects.filter(
            run__conversation_id=conversation, run__number__gte=first, run__number__lte=last
        )
        .order_by("position")
        .values_list("run_id", "message")
    )
)


@dataclass
class History:
    turns: dict[int, list[ModelMessage]] = field(default_factory=dict)  # by run number
    own: list[ModelMessage] = field(default_factory=list)
    first_turn: int = 1  # the turns before it are left out
    has_opening: bool = True  # the first request, which holds the system prompt, is among them

    @property
    def messages(self) -> list[ModelMessage]:
        return [message for turn in self.turns.values() for message in turn] + self.own

    def drop_older_half(self) -> None:
        for number in list(self.turns)[: (len(self.turns) + 1) // 2]:
            del self.turns[number]
            self.first_turn = number + 1
            self.has_opening = False


def load(run: Run) -> History:
    runs = _taken_runs(run.conversation_id, run.number)[::-1]
    first_turn = max(other.history_from for other in runs)
    if len(runs) > MAX_TURNS:
        first_turn = max(first_turn, runs[0].number)
    replaced = _replaced(runs)
    earlier = [r for r in runs if first_turn <= r.number < run.number and r.id not in replaced]
    stored = _checkpoints(run, first_turn)
    states = read_states(other for other in earlier if other.status == Status.CANCELLED)
    turns = {}
    for other in earlier:
        messages = stored[other.id] or [ModelRequest([UserPromptPart(other.prompt)])]
        said = states[str(other.id)].all(MessagePart) if str(other.id) in states else []
        stopped = [ModelResponse([TextPart(m.text)]) for m in said if m.status == "stopped"]
        turns[other.number] = [*messages, *_missing_results(other, messages[-1]), *stopped]
    opener = [*earlier, run][0]
    has_opening = opener.number == 1 and (opener is run or bool(stored[opener.id]))
    return History(turns, stored[run.id], first_turn, has_opening)


def save(run: Run, position: int, messages: Sequence[ModelMessage]) -> None:
    Checkpoint.objects.bulk_create(
        Checkpoint(
            run=run,
            position=position + offset,
            message=ModelMessagesTypeAdapter.dump_json([message]).decode(),
        )
        for offset, message in enumerate(messages)
    )


def _replaced(runs: list[Run]) -> set[UUID]:
    """The runs that were answered again. One with a side effect stays, or it would be repeated."""
    replaced = {run.regenerates_id for run in runs if run.regenerates_id}
    if not replaced:
        return replaced
    effects = ToolCall.objects.filter(
        run__in=replaced, effect=True, status__in=["completed", "unknown"]
    )
    return replaced - set(effects.values_list("run_id", flat=True))


def _checkpoints(run: Run, first_turn: int) -> dict[UUID, list[ModelMessage]]:
    messages: dict[UUID, list[ModelMessage]] = defaultdict(list)
    for run_id, message in _checkpoints_between(run.conversation_id, first_turn, run.number):
        messages[run_id] += ModelMessagesTypeAdapter.validate_json(message)
    return messages


def _missing_results(run: Run, last: ModelMessage) -> list[ModelRequest]:
    """Providers refuse a history in which a call has no result. The ledger supplies them."""
    if not isinstance(last, ModelResponse) or not last.tool_calls:
        return []
    rows = {row.provider_id: row for row in ToolCall.objects.filter(run=run)}
    results = [
        replies.result_part(rows[call.tool_call_id])
        if call.tool_call_id in rows
        else ToolReturnPart(call.tool_name, "The result was received.", call.tool_call_id)
        for call in last.tool_calls
    ]
    return [ModelRequest(results)]
