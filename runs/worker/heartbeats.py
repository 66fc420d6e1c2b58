"""Which workers are alive. The database's clock decides, so that machines need not agree."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db.models import Q, QuerySet
from django.db.models.functions import Now

from runs.models import Heartbeat


def beat(worker: UUID) -> None:
    until = Now() + timedelta(seconds=settings.COUNTERSIGN_TAKEOVER_SECONDS)
    if not Heartbeat.objects.filter(worker=worker).update(alive_until=until):
        Heartbeat.objects.create(worker=worker, alive_until=until)


def retire(worker: UUID) -> None:
    """Forget this worker, and any that died without saying so."""
    Heartbeat.objects.filter(Q(worker=worker) | Q(alive_until__lte=Now())).delete()


def living() -> QuerySet[Heartbeat]:
    return Heartbeat.objects.filter(alive_until__gt=Now())
