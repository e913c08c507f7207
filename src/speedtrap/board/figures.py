"""Numbers as the pages print them."""

import json
from typing import Any, NamedTuple

from markupsafe import Markup

from speedtrap.board.model import COMPILED, NATIVE, Result
from speedtrap.core.case import Case
from speedtrap.core.record import Interval
from speedtrap.timing.stats import FEWEST_SAMPLES, outcome


def number(value: float) -> str:
    """To four figures, with no exponent for anything that a card can do."""
    if abs(value) < 1:
        return f"{value:.3g}"
    return f"{value:,.{0 if value >= 1000 else 1 if value >= 100 else 2 if value >= 10 else 3}f}"


def _unit(time_us: float) -> tuple[float, str]:
    return (1e6, "s") if time_us >= 1e7 else (1e3, "ms") if time_us >= 1e4 else (1, "µs")


def duration(time_us: float) -> str:
    scale, unit = _unit(time_us)
    return f"{number(time_us / scale)} {unit}"


def span(time: Interval) -> str:
    scale, _ = _unit(time.median)
    return f"{number(time.low / scale)}–{number(time.high / scale)}"


def ratio(value: float) -> str:
    return f"{value:#.2g}×" if value < 0.1 else f"{value:,.{1 if value >= 100 else 2}f}×"


def case_label(case: Case) -> str:
    """As the command line prints it, with a proper sign between the sizes."""
    sizes = "x".join(map(str, case.shape.values()))
    return sizes.replace("x", "×") + str(case).removeprefix(sizes)


def breakable(label: str) -> Markup:
    """A case's label, which may wrap between its sizes and never within one."""
    return Markup('<span class="sizes">{}</span>').format(Markup("×<wbr>").join(label.split("×")))


def rate(result: Result) -> str:
    """TFLOPS where arithmetic is the limit, and GB/s where memory is."""
    record = result.record
    if record.tflops and not is_memory_bound(result):
        return f"{number(record.tflops)} TFLOPS"
    return f"{number(record.gbps)} GB/s" if record.gbps else ""


def is_memory_bound(result: Result) -> bool:
    record = result.record
    if record.roofline:
        return record.roofline.get("bound") == "memory"
    return not record.tflops or record.tflops * 1e3 < 4 * (record.gbps or 0)


def plain(value: Any) -> str:
    """Any value of a record, as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return number(value)
    if isinstance(value, list) and not any(isinstance(it, dict | list) for it in value):
        return ", ".join(map(plain, value)) or "none"
    return json.dumps(value, ensure_ascii=False)


class Versus(NamedTuple):
    """A result beside a baseline of its own race."""

    speedup: Interval
    outcome: str
    baseline_us: float
    derived: bool
    """The baseline's record is not on the board, so its time follows from the speedup."""
    instead: str | None = None
    """The baseline that stands in for PyTorch's native one, which was not in the race."""


def versus(result: Result, baseline: str) -> Versus | None:
    """With no NATIVE in a race, the fastest of its other library calls stands in for it."""
    record, instead = result.record, None
    if baseline == NATIVE and NATIVE not in (*record.speedup, *result.rivals, result.label):
        others = (it for it in record.speedup if it != COMPILED and not record.baseline)
        instead = min(others, key=lambda it: record.speedup[it].median, default=None)
        baseline = instead or baseline
    if not (speedup := record.speedup.get(baseline)) or not record.time_us:
        return None
    called = outcome(speedup, result.device, result.rounds or FEWEST_SAMPLES)
    called = "inconclusive" if record.disturbed else called
    rival = result.rivals.get(baseline)
    if rival and rival.record.time_us:
        return Versus(speedup, called, rival.record.time_us.median, False, instead)
    return Versus(speedup, called, record.time_us.median * speedup.median, True, instead)


def has_few_rounds(result: Result) -> bool:
    return 0 < result.rounds < FEWEST_SAMPLES
