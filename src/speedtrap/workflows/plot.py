"""`plot`: records as a figure of speed against size, or as a roofline."""

from __future__ import annotations

import io
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.record import Interval, Record
from speedtrap.records.store import read_records

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("speed", "roofline")
_SUFFIXES = (".png", ".svg")
_MOST_PANELS, _MOST_TICKS = 24, 12


class _ShownFigure(Figure):
    """A notebook shows it though pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def _literal(text: str) -> str:
    """Matplotlib takes dollar signs for mathematics."""
    return text.replace("$", r"\$")


def _title(record: Record) -> str:
    """Records share a panel if they share this."""
    rest = str(record.case.but(shape={}, distribution="normal"))
    return f"{record.op} {rest}\n{record.machine['card']}, {record.method.get('regime', '')}"


def _by_kernel(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Those with a time; of several on one case, the latest."""
    found: dict[str, dict[str, Record]] = defaultdict(dict)
    for record in sorted(records, key=lambda it: it.created):
        if record.time_us:
            found[record.kernel + " (baseline)" * record.baseline][record.case.size] = record
    return {name: [*each.values()] for name, each in found.items()}


def _places(axes: Axes, records: Sequence[Record]) -> dict[str, float]:
    """Where each size goes along the axis: by the one dimension that varies, or else in a row."""
    shapes = {it.case.size: it.case.shape for it in records}
    dims = [*dict.fromkeys(dim for it in shapes.values() for dim in it)]
    varying = [dim for dim in dims if len({it.get(dim) for it in shapes.values()}) > 1]
    fixed = ", ".join(f"{dim}={records[0].case.shape[dim]}" for dim in dims if dim not in varying)
    axes.set_xlabel(_literal((" × ".join(varying) or "size") + f" ({fixed})" * bool(fixed)))
    sizes = {name: [it.get(dim, 0) for dim in varying] for name, it in shapes.items()}
    order = sorted(sizes, key=lambda name: (math.prod(sizes[name]), sizes[name]))
    places = {name: float(at) for at, name in enumerate(order)}
    if len(varying) == 1:
        places = {name: float(it[0]) for name, it in sizes.items()}
        if 0 < 4 * min(places.values()) < max(places.values()):
            axes.set_xscale("log", base=2)
            axes.xaxis.set_minor_locator(NullLocator())
    ticks = order[:: -(-len(order) // _MOST_TICKS)]
    labels = ["×".join(map(str, sizes[name])) for name in ticks]
    axes.set_xticks([places[name] for name in ticks], labels, rotation=30, ha="right")
    return places


def _line(axes: Axes, points: Sequence[tuple[float, Interval]], style: dict[str, Any]) -> Any:
    xs, ys = zip(*sorted(points, key=lambda it: it[0]), strict=True)
    errors = [[it.median - it.low for it in ys], [it.high - it.median for it in ys]]
    return axes.errorbar(xs, [it.median for it in ys], errors, capsize=3, markersize=4, **style)


def _rate(record: Record, unit: str) -> Interval:
    assert record.time_us is not None
    time, rate = record.time_us, (record.tflops if unit == "TFLOPS" else record.gbps) or 0.0
    return Interval(rate, rate * time.median / time.high, rate * time.median / time.low)


def _unit(timed: Sequence[Record]) -> str:
    by_memory = all((it.roofline or {}).get("bound") == "memory" for it in timed)
    return "GB/s" if by_memory or not all(it.tflops for it in timed) else "TFLOPS"


def _roof(axes: Axes, timed: Sequence[Record], intensities: Sequence[float]) -> None:
    places = (it.roofline for it in timed if it.roofline)
    for tflops, gbps in {(it["peak_tflops"], it["peak_gbps"]) for it in places}:
        ridge = 1e3 * tflops / gbps
        xs = [min(*intensities, ridge) / 2, ridge, max(*intensities, ridge) * 2]
        axes.plot(xs, [min(tflops, it * gbps / 1e3) for it in xs], color="grey")
    axes.set(xscale="log", yscale="log", xlabel="Operations a byte", ylabel="TFLOPS")


def _intensity(record: Record) -> float:
    return 1e3 * (record.tflops or 0) / (record.gbps or 1)


def _draw(axes: Axes, records: Sequence[Record], kind: str, colours: dict[str, str]) -> None:
    lines = _by_kernel(records)
    timed = [it for each in lines.values() for it in each]
    if kind == "roofline":
        unit, places = "TFLOPS", {}
        _roof(axes, timed, [*map(_intensity, timed)] or [1.0])
    else:
        unit, places = _unit(timed), _places(axes, records)
        axes.set_ylabel(f"{unit}, with 95% intervals")
    handles = []
    for name, each in lines.items():
        points = [(places.get(it.case.size, _intensity(it)), _rate(it, unit)) for it in each]
        dashes = "none" if kind == "roofline" else "--" if each[0].baseline else "-"
        colour = colours.setdefault(name, f"C{len(colours)}")
        marker = "s" if each[0].baseline else "o"
        handles.append(
            _line(axes, points, {"color": colour, "linestyle": dashes, "marker": marker})
        )
    if handles:  # A label that starts with an underscore would be left out.
        axes.legend(handles, [f" {_literal(name)}" for name in lines], fontsize="small")
    if kind == "speed":
        axes.set_ylim(bottom=0)
    untimed = Counter(f"{it.kernel} ({it.verdict})" for it in records if not it.time_us)
    notes = [
        f"Not timed: {', '.join(f'{it} on {n} of the sizes' for it, n in untimed.items())}"
    ] * bool(untimed)
    notes += ["Other work disturbed some of these races"] * any(it.disturbed for it in timed)
    wrapped = [line for note in notes for line in textwrap.wrap(note, 64)]
    axes.set_title(_literal("\n".join([_title(records[0]), *wrapped])), fontsize="medium")
    axes.grid(alpha=0.3)


def plot(
    records: Iterable[Record | str | Path] | str | Path,
    out: str | Path | None = None,
    *,
    kind: str = "speed",
) -> Figure:
    """A matplotlib figure of what `bench` returned, or of files of records.

    `kind` is `speed`, against size, or `roofline`. Each op, dtype, pass and card gets a panel. With
    `out`, the figure is also saved as PNG or SVG.
    """
    if kind not in KINDS:
        raise unknown("kind of plot", kind, KINDS)
    if out is not None and Path(out).suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{out}: a plot's file must end in {' or '.join(_SUFFIXES)}")
    panels: dict[str, list[Record]] = defaultdict(list)
    for given in [records] if isinstance(records, str | Path) else records:
        for record in [given] if isinstance(given, Record) else read_records(Path(given)):
            panels[_title(record)].append(record)
    timed = [it for each in panels.values() for it in each if it.time_us]
    if not timed:
        raise UsageError("no record has a time, so there is nothing to plot")
    if kind == "roofline" and (lacking := next((it for it in timed if not it.tflops), None)):
        raise UsageError(f"a roofline needs the work of {lacking.op}: give its Problem `flops`")
    if len(panels) > _MOST_PANELS:
        raise UsageError(f"these records need {len(panels)} panels, and the most is {_MOST_PANELS}")
    cols = min(len(panels), 2)
    rows = -(-len(panels) // cols)
    figure, colours = (
        _ShownFigure(figsize=(6 * cols, 4.2 * rows), layout="constrained"),
        dict[str, str](),
    )
    for at, each in enumerate(panels.values(), 1):
        _draw(figure.add_subplot(rows, cols, at), each, kind, colours)
    if out is not None:
        try:
            figure.savefig(out)
        except OSError as error:
            raise UsageError(f"cannot write {out}: {error.strerror}") from error
    return figure
