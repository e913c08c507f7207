"""A race as bars, under the card's published peak."""

from collections.abc import Sequence

import svg

from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.record import Record

_TOP, _ROW = 28, 24


def bars(records: Sequence[Record], featured: str | None = None) -> str:
    """The records must be of one case, and timed."""
    left = 24 + 7 * max(len(it.kernel) for it in records)
    peak = min((it.roofline["peak_tflops"] for it in records if it.roofline), default=None)
    scale = (svg.WIDTH - left - 40) / max(peak or 0, *(it.tflops for it in records))
    bottom, parts = _TOP + _ROW * len(records), []
    for index, record in enumerate(records):
        y, width = _TOP + _ROW * (index + 0.5), record.tflops * scale
        lower, bold = record.precision != FULL_PRECISION, record.kernel == featured
        colour = svg.GREY if record.baseline else svg.ORANGE if lower else svg.BLUE
        parts += [
            svg.text(left - 8, y, record.kernel, "end", bold),
            svg.box(left, y - 9, width, 18, colour),
            svg.text(left + width + 5, y, f"{record.tflops:.0f}", bold=bold),
        ]
        if lower:
            parts.append(svg.text(left + 6, y, f"lower precision: {record.precision}"))
    first = records[0]
    parts.append(svg.text(8, 12, f"TFLOPS, {first.case}, {first.machine['card']}"))
    if peak:
        parts.append(svg.marker(left + peak * scale, _TOP - 6, bottom))
        parts.append(svg.text(svg.WIDTH - 8, 12, f"published peak: {peak:.0f}", "end"))
    return svg.picture(bottom + 6, parts)
