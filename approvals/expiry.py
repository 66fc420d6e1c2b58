"""Expires pending approvals, whether or not anybody has a page open."""

import logging

from django.utils import timezone

from approvals.actions import expire_if_overdue
from approvals.models import Approval, State
from runs.chores import chore
from runs.log.append import locked
from runs.log.fold import Refused

logger = logging.getLogger(__name__)

BATCH = 200


@chore(seconds=1)
def expire_overdue() -> None:
    overdue = Approval.objects.filter(status=State.PENDING, expires_at__lte=timezone.now())
    for approval in overdue.order_by("expires_at")[:BATCH]:
        try:
            with locked(approval.run_id) as log:
                approval.refresh_from_db()
                expire_if_overdue(log, approval)
        except Refused:  # one damaged run must not keep the others' approvals open
            logger.exception("Cannot expire approval %s", approval.id)
