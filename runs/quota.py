"""The optional daily limit on each person's tokens."""

from django.conf import settings
from django.db.models import F, Sum
from django.utils import timezone
from django.utils.translation import gettext as _

from runs.models import Run
from runs.refusals import TooMany


def check_quota(user_id: int) -> None:
    if not (limit := settings.COUNTERSIGN_DAILY_TOKENS):
        return
    today = Run.objects.filter(user_id=user_id, created_at__date=timezone.now().date())
    used = today.aggregate(tokens=Sum(F("input_tokens") + F("output_tokens")))["tokens"] or 0
    if used >= limit:
        message = _("You have used today's %(limit)s tokens. They are renewed at midnight UTC.")
        raise TooMany("quota", message % {"limit": f"{limit:,}"})
