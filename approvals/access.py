"""Who may see an approval, and who may sign it."""

from typing import Literal
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.models import Approval, Decision, State
from runs.access import find, get_run
from runs.models import ToolCall
from runs.roles import REVIEWER, has_role, holders

Role = Literal["requester", "reviewer"]


def get_approval(user: User, approval_id: UUID) -> Approval:
    """An approval on a run that `user` may see."""
    approval = find(Approval.objects.all(), approval_id)
    get_run(user, approval.run_id)
    return approval


def reviewers_of(approval: Approval) -> QuerySet[User]:
    """The people who count toward its quorum. The requester never does."""
    if not approval.quorum:
        return User.objects.none()
    people = holders(REVIEWER)
    if approval.requester_id is not None:
        people = people.exclude(id=approval.requester_id)
    return people.filter(groups__name=approval.group) if approval.group else people


def awaited(approval: Approval) -> QuerySet[User]:
    """The people whose signature would bring it closer to running."""
    wanted = Q(pk__in=[])
    if approval.awaits_reviewers:
        wanted |= Q(id__in=reviewers_of(approval))
    if approval.awaits_requester:
        wanted |= Q(id=approval.requester_id, is_active=True)
    return User.objects.filter(wanted).exclude(id__in=approval.decisions.values("user_id"))


def role_of(user: User, approval: Approval) -> Role | None:
    """The capacity in which `user` is one of its signers, if any."""
    if user.id == approval.requester_id:
        return "requester" if approval.needs_requester and user.is_active else None
    return "reviewer" if reviewers_of(approval).filter(id=user.id).exists() else None


def for_reviewer(user: User) -> Q:
    """A filter for the approvals of which `user` is a reviewer: `reviewers_of`, turned round."""
    if not has_role(user, REVIEWER):
        return Q(pk__in=[])
    groups = ["", *user.groups.values_list("name", flat=True)]
    return Q(quorum__gt=0, group__in=groups) & ~Q(requester=user)


def addressed_to(user: User) -> QuerySet[Approval]:
    """The approvals, in any state, of which `user` is one of the signers."""
    return Approval.objects.filter(for_reviewer(user) | Q(requester=user, needs_requester=True))


def decidable(user: User) -> QuerySet[Approval]:
    """The approvals that wait for `user`, the one that expires first at the top."""
    decided = Exists(Decision.objects.filter(approval=OuterRef("pk"), user=user))
    # Nobody has signed most of them, and those need no look at the decisions.
    undecided = Q(awaits_reviewers=F("quorum")) | ~decided
    as_reviewer = for_reviewer(user) & Q(awaits_reviewers__gt=0) & undecided
    return Approval.objects.filter(
        as_reviewer | Q(requester=user, awaits_requester=True),
        status=State.PENDING,
        expires_at__gt=timezone.now(),
    ).order_by("expires_at")


def judged_by(user: User) -> QuerySet[Approval]:
    """The approvals whose outcome `user` may settle. Confirming a reviewer's edit is not enough."""
    return Approval.objects.filter(for_reviewer(user) | Q(requester=user, quorum=0))


def settleable(user: User) -> QuerySet[Approval]:
    """Those whose call has an unknown outcome now."""
    unknown = ToolCall.objects.filter(status="unknown")
    return judged_by(user).filter(call__in=unknown, replacement=None).order_by("created_at")
