"""What `runs` needs from whoever keeps approvals. The `approvals` app installs itself here."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Protocol
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q

from runs.log.append import Log
from runs.log.events import Plan, Signers
from runs.models import ToolCall


@dataclass(frozen=True)
class Proposal:
    """A call's plan as built just now, and who must sign it under the tool's policy."""

    plan: Plan
    signers: Signers
    expires_in: timedelta


Verdict = Literal["go", "ask", "wait", "denied"]


class Gate(Protocol):
    def check(self, log: Log, call: ToolCall, proposal: Proposal) -> Verdict:
        """Decide, under the run's lock, whether a call that has never started may start.

        "go": exactly this plan is approved and has not expired. "wait": it is pending.
        "ask": nobody has been asked for it; an outdated approval has been superseded.
        "denied": the call has been denied in the ledger.
        """

    def ask(self, log: Log, call: ToolCall, proposal: Proposal) -> None:
        """Record a pending approval, and append `approval.required`."""

    def withdraw(self, log: Log, call: ToolCall, reason: str) -> None:
        """Withdraw the call's pending or approved approval, if it has one."""

    def decide(
        self,
        approval_id: UUID,
        *,
        actor: User,
        decision: Literal["approve", "reject", "edit"],
        plan_hash: str,
        reason: str = "",
        arguments: dict[str, Any] | None = None,
    ) -> object:
        """The one way to decide. Raises a `Refusal`."""

    def may_settle(self, user: User, call: ToolCall) -> bool:
        """Whether `user` could have approved this gated call."""

    def reviewable_runs(self, user: User) -> Q:
        """A filter for the runs that have an approval for `user` as a reviewer."""


_installed: list[Gate] = []


def install(implementation: Gate) -> None:
    _installed[:] = [implementation]


def gate() -> Gate:
    return _installed[0]
