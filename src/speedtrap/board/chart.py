"""A chart as plain data. Positions are percentages, so it fits any width and its text does not
shrink."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_PREFIXES = ["", "k", "M", "G", "T", "P", "E"]
_MOST_TICKS = 6


def short(value: float) -> str:
    """1500000 as 1.5M."""
    power = min(int(math.log10(value) // 3), len(_PREFIXES) - 1) if value >= 1000 else 0
    return f"{value / 1000**power:.4g}{_PREFIXES[power]}"


class Axis:
    """A linear axis runs from zero to a round value; a logarithmic one just covers its values."""

    def __init__(
        self,
        title: str,
        values: Sequence[float],
        *,
        log: bool = False,
        whole: bool = False,
        label: Callable[[float], str] = short,
    ) -> None:
        self.title, self._log = title, log
        self.low: float
        self.high: float
        if log:
            self.low, self.high = min(values) / 1.7, max(values) * 1.7
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
            factors = (1, 2, 5) if self.high / self.low < 100 else (1,)
            ticks = [factor * 10.0**power for power in powers for factor in factors]
            ticks = [tick for tick in ticks if self.low <= tick <= self.high]
            ticks = ticks[:: len(ticks) // (_MOST_TICKS + 1) + 1]
        else:
            top = max(values) * (1 if whole else 1.03) or 1
            unit = 10.0 ** math.floor(math.log10(top / _MOST_TICKS))
            step = next(it * unit for it in (1, 2, 5, 10, 20) if it * unit * _MOST_TICKS >= top)
            step = max(step, 1) if whole else step
            count = math.ceil(top / step)
            self.low, self.high = 0, count * step
            ticks = [index * step for index in range(count + 1)]
        self.ticks = [(self.place(tick), label(tick)) for tick in ticks]

    def place(self, value: float) -> float:
        if self._log:
            return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)
        return round(100 * value / self.high, 2)


class Dot(NamedTuple):
    x: float
    y: float
    style: str
    title: str
    url: str


@dataclass
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    lines: list[tuple[str, str]] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    left_out: str = ""
    """Says which results have no dot, if any."""

    def _at(self, x: float, y: float) -> tuple[float, float]:
        return self.x.place(x), round(100 - self.y.place(y), 2)

    def line(self, style: str, points: Iterable[tuple[float, float]]) -> None:
        self.lines.append((style, " ".join("{},{}".format(*self._at(*it)) for it in points)))

    def dot(self, style: str, x: float, y: float, title: str, url: str) -> None:
        self.dots.append(Dot(*self._at(x, y), style, title, url))
