"""A problem's plots: speed against size, and the roofline."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction

from speedtrap.board import figures
from speedtrap.board.chart import Axis, Chart, short
from speedtrap.board.gather import grouped
from speedtrap.board.model import Contender, Contest, Entry
from speedtrap.core.dtypes import FULL_PRECISION

_COLOURS = 6
_BASELINES = 3
_MOST_DOTS = 200
"""Of one kernel."""
_CUT = (
    f"at most {_BASELINES} baselines and the {_COLOURS} kernels that place best, on up to "
    f"{_MOST_DOTS} cases each whose work is known. The rankings have all."
)

Series = list[tuple[str, Contender, list[Entry]]]


def _label(kernel: Contender) -> str:
    record = kernel.record
    marks = ["baseline"] * record.baseline
    marks += [record.precision] * (record.precision != FULL_PRECISION)
    marks += ["given inputs only"] * record.given_only
    name = f"{kernel.name} {kernel.variant}".strip()
    return f"{name} ({', '.join(marks)})" if marks else name


def _series(contests: Sequence[Contest]) -> Series:
    """The baselines, then the kernels that place best most often, each with a style."""
    entries = [entry for contest in contests for entry in contest.ranked]
    score: Counter[Contender] = Counter()
    for entry in entries:
        score[entry.kernel] += 1000 // (entry.place + 1)
    own = [kernel for kernel, _ in score.most_common() if not kernel.record.baseline]
    baselines = [kernel for kernel, _ in score.most_common() if kernel.record.baseline]
    styles = [(f"base b{index}", it) for index, it in enumerate(baselines[:_BASELINES])]
    styles += [(f"s{index}", it) for index, it in enumerate(own[:_COLOURS])]
    results = grouped(entries, lambda entry: entry.kernel)
    return [(style, kernel, results[kernel][:_MOST_DOTS]) for style, kernel in styles]


def _draw(chart: Chart, series: Series, points: dict[Entry, tuple[float, float]]) -> Chart:
    for style, kernel, entries in series:
        if shown := [entry for entry in entries if entry in points]:
            chart.legend.append((style, _label(kernel)))
        for entry in shown:
            case = figures.case_label(entry.result.record.case)
            title = f"{_label(kernel)}, {case}: {figures.rate(entry.result)}"
            chart.dot(style, *points[entry], title, entry.url)
    return chart


def _family(entry: Entry) -> Hashable:
    """Cases that differ in scale alone. Only these are joined by a line."""
    case = entry.result.record.case
    largest = max((1, *case.shape.values()))
    proportions = tuple(Fraction(size, largest) for size in case.shape.values())
    return proportions, str(case.but(shape={}))


def _speed_against_size(series: Series, note: str) -> Chart | None:
    entries = [entry for _, _, own in series for entry in own]
    memory = all(figures.is_memory_bound(entry.result) for entry in entries)
    points = {}
    for entry in entries:
        if speed := entry.result.record.gbps if memory else entry.result.record.tflops:
            points[entry] = (speed * entry.time.median * (1e3 if memory else 1e6), speed)
    if not points:
        return None
    sizes, speeds = zip(*points.values(), strict=True)
    x = Axis("Bytes moved" if memory else "Floating-point operations", sizes, log=True)
    chart = Chart("Speed against size", note, x, Axis("GB/s" if memory else "TFLOPS", speeds))
    for style, _, own in series:
        for family in grouped(filter(points.__contains__, own), _family).values():
            if len(family) > 1:
                chart.line(style, sorted(points[entry] for entry in family))
    return _draw(chart, series, points)


def _roofline(series: Series, note: str) -> Chart | None:
    points, peaks = {}, set()
    for entry in (entry for _, _, own in series for entry in own):
        record = entry.result.record
        if record.tflops and record.gbps:
            points[entry] = (record.tflops * 1e3 / record.gbps, record.tflops)
            if roof := record.roofline:
                peaks.add((roof["peak_tflops"], roof["peak_gbps"] / 1e3))
    if not points:
        return None
    ridges = [(tflops / tbps, tflops) for tflops, tbps in peaks]
    intensities, speeds = zip(*points.values(), *ridges, strict=True)
    x, y = Axis("Operations a byte", intensities, log=True), Axis("TFLOPS", speeds, log=True)
    chart = Chart("Roofline", note if peaks else f"{note}; no published peak is known", x, y)
    _draw(chart, series, points)
    for tflops, tbps in sorted(peaks):
        start = max(x.low, y.low / tbps)
        chart.line("roof", [(start, start * tbps), (tflops / tbps, tflops), (x.high, tflops)])
        chart.legend.append(("roof", f"peak: {short(tflops)} TFLOPS, {short(tbps)} TB/s"))
    return chart


def plots(contests: Sequence[Contest]) -> Iterator[tuple[str, list[Chart]]]:
    """The charts for each dtype and regime among one card's contests, the fullest first."""
    timed = (contest for contest in contests if contest.rankings)
    kinds = grouped(timed, lambda it: f"{it.case.dtype if it.case else ''}, {it.regime}")
    for note, own in sorted(kinds.items(), key=lambda kind: -len(kind[1])):
        series = _series(own)
        charts = (_speed_against_size(series, note), _roofline(series, note))
        drawn, ranked = [chart for chart in charts if chart], sum(len(it.ranked) for it in own)
        for chart in drawn:
            if len(chart.dots) < ranked:
                chart.left_out = f"Shows {len(chart.dots):,} of {ranked:,} ranked results: {_CUT}"
        if drawn:
            yield note, drawn
