"""The geometry of the dashboard's bar charts, in percent. A template draws them as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Series:
    label: object
    tone: str
    values: Sequence[float]

    @property
    def total(self) -> float:
        return sum(self.values)


@dataclass
class Bar:
    x: float
    y: float
    width: float
    height: float
    series: Series
    column: object
    value: float


@dataclass
class Chart:
    columns: Sequence[object]
    series: Sequence[Series]
    bars: list[Bar]
    peak: float


def stacked(columns: Sequence[object], series: Sequence[Series]) -> Chart:
    peak = max(map(sum, zip(*(one.values for one in series), strict=True)), default=0)
    bars = []
    for index, column in enumerate(columns):
        slot, top = 100 / len(columns), 100.0
        for one in series:
            if value := one.values[index]:
                height = 100 * value / peak
                top -= height
                bars.append(Bar(slot * (index + 0.1), top, slot * 0.8, height, one, column, value))
    return Chart(columns, series, bars, peak)
