"""The numbers that the dashboard and Prometheus both show."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date

from django.db.models import Count as CountRows
from django.db.models.functions import Now

from runs.audit.measures import BEYOND, SUM, Count, Histogram, TallyKey
from runs.audit.tally import read_tallies
from runs.models import ACTIVE, Heartbeat, Run


@dataclass
class Distribution:
    metric: Histogram
    counts: list[float]  # for each bound, and then for what lies beyond the last
    sum: float

    @property
    def count(self) -> int:
        return int(sum(self.counts))

    @property
    def mean(self) -> float | None:
        return self.sum / self.count if self.count else None

    def quantile(self, share: float) -> float | None:
        """Interpolated within its bucket, as Prometheus does."""
        rank, lower = share * self.count, 0.0
        for upper, count in zip(self.metric.bounds, self.counts, strict=False):
            if count and rank <= count:
                return lower + (upper - lower) * rank / count
            rank, lower = rank - count, upper
        return lower if self.count else None


class Figures:
    def __init__(self, first_day: date = date.min) -> None:
        self._by_day = read_tallies(first_day)
        self._totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for key, value in self._by_day.items():
            self._totals[key.metric][key.label] += value

    def by_label(self, metric: Count) -> dict[str, float]:
        return dict(self._totals[metric.name])

    def total(self, metric: Count) -> float:
        return sum(self._totals[metric.name].values())

    def on(self, day: date, metric: Count, label: str) -> float:
        return self._by_day.get(TallyKey(day, metric.name, label), 0)

    def distribution(self, metric: Histogram) -> Distribution:
        totals = self._totals[metric.name]
        counts = [totals[str(bound)] for bound in [*metric.bounds, BEYOND]]
        return Distribution(metric, counts, totals[SUM])


@dataclass
class Load:
    queue_depth: int  # runs that have work, and no worker yet
    workers: int
    active: dict[str, int]


def current_load() -> Load:
    active = (
        Run.objects.filter(status__in=ACTIVE).values_list("status").annotate(runs=CountRows("*"))
    )
    return Load(
        queue_depth=Run.objects.filter(due=True).count(),
        workers=Heartbeat.objects.filter(alive_until__gt=Now()).count(),
        active={str(status): 0 for status in sorted(ACTIVE)} | dict(active),
    )
