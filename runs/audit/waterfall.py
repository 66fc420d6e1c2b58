"""Where a run's time went: in the queue, in the model, in tools, and waiting for people."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.utils.translation import gettext_lazy as _

from runs.audit.timeline import Names
from runs.log.events import Event

KINDS = {"queue": _("Queue"), "model": _("Model"), "tool": _("Tools"), "wait": _("Waiting")}
THINNEST = 0.5  # percent


@dataclass
class Span:
    kind: str
    label: object
    start: datetime
    end: datetime
    left: float = 0  # percent
    width: float = 0

    @property
    def seconds(self) -> float:
        return max(0.0, (self.end - self.start).total_seconds())


def waterfall(events: Sequence[Event], now: datetime | None) -> list[Span]:
    """`now` is given while the run is in progress. Whatever is still open ends there."""
    if not events:
        return []
    start = events[0].at
    spans = sorted(_spans(events, now or events[-1].at), key=lambda span: span.start)
    whole = max([(span.end - start).total_seconds() for span in spans], default=0) or 1
    for span in spans:
        span.width = min(100, max(THINNEST, 100 * span.seconds / whole))
        left = 100 * (span.start - start).total_seconds() / whole
        span.left = max(0, min(left, 100 - span.width))
    return spans


def _spans(events: Sequence[Event], last: datetime) -> list[Span]:
    spans: list[Span] = []
    still_open: dict[str, Span] = {}
    names = Names()

    def begin(key: str, kind: str, label: object, at: datetime) -> None:
        end(key, at)
        spans.append(still_open.setdefault(key, Span(kind, label, at, last)))

    def end(key: str, at: datetime) -> None:
        if span := still_open.pop(key, None):
            span.end = at

    for event in events:
        data, at = event.data, event.at
        tool = names.of(event.type, data)["tool"]
        match event.type:
            case "run.queued":
                begin("queue", "queue", KINDS["queue"], at)
            case "run.started" | "run.cancelled":
                end("queue", at)
            case "step.completed":
                spans.append(
                    Span("model", data["model"], at - timedelta(seconds=data["seconds"]), at)
                )
            case "tool.started":
                begin(data["call_id"], "tool", tool, at)
            case "tool.unknown":
                begin(data["call_id"], "wait", _("Outcome of %s") % tool, at)
            case "tool.completed" | "tool.failed" | "tool.settled":
                end(data["call_id"], at)
            case "approval.required":
                end(data["plan"]["call_id"], at)
                begin(data["approval_id"], "wait", _("Approval of %s") % tool, at)
            case "approval.resolved":
                end(data["approval_id"], at)
            case "question.asked":
                end(data["call_id"], at)
                begin(data["question_id"], "wait", _("Question"), at)
            case "question.answered":
                end(data["question_id"], at)
    return spans
