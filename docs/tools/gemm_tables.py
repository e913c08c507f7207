"""The tables of the products, made from results/published/gemm-*."""

from collections.abc import Iterator
from contextlib import suppress

from published import NAMES, Published, interval, mean_and_range, short_card, size_of
from races import NotMeasured
from tables import table

from speedtrap.core.record import Record
from speedtrap.workflows.reports import WORD_COLUMNS, race_rows, race_title

_THIRD_PARTY = "deep_gemm"


def _shape(record: Record) -> str:
    return f"{size_of(record)} {record.case.layout}"


def _rival(record: Record) -> str:
    """The fastest of PyTorch's baselines in its race, and in its precision class."""
    lower = record.precision == "tf32"
    names = (it for it in record.speedup if it != _THIRD_PARTY and ("tf32" in it) == lower)
    return min(names, key=lambda name: record.speedup[name].median)


def _lead(record: Record) -> float:
    return record.speedup[_rival(record)].median


def _time(record: Record) -> list[str]:
    return [f"{record.time_us.median:.1f}", f"{record.tflops:.0f}"]


def _is_large(record: Record) -> bool:
    return record.case.suite == "square" and record.case.shape["m"] >= 4096


def _is_uneven(record: Record) -> bool:
    return record.case.suite in ("square", "ragged", "awkward") and not _is_large(record)


_BOTH = "cuBLAS, torch.compile"
_GROUPS = [  # A label, the part, the rivals, and which of its records.
    ("GEMM 4096³ and 8192³", "suites", _BOTH, _is_large),
    ("GEMM, Llama-3-8B prefill", "suites", _BOTH, lambda it: it.case.suite == "prefill"),
    ("GEMM, Llama-3-8B decode", "suites", _BOTH, lambda it: it.case.suite == "decode"),
    ("GEMM, smaller and ragged sizes", "suites", _BOTH, _is_uneven),
    ("GEMM of under 50 µs", "short", _BOTH, None),
    ("GEMM, {count} random shapes", "random", "cuBLAS", None),
    ("Grouped GEMM of experts", "grouped", NAMES["torch_grouped_mm"], None),
    ("GEMM in fp32", "precisions", "cuBLAS", lambda it: it.case.dtype == it.precision == "fp32"),
    ("GEMM in TF32", "precisions", NAMES["torch_tf32"], lambda it: it.precision == "tf32"),
    ("GEMM in fp8", "precisions", "`torch._scaled_mm`", lambda it: it.op == "scaled_matmul"),
    ("Bias + GELU", "fused", "cuBLASLt's epilogue", lambda it: it.op == "linear"),
    ("SwiGLU", "fused", "torch.compile", lambda it: it.op == "swiglu"),
]


class GemmTables(Published):
    def headline_rows(self) -> Iterator[list[str]]:
        for label, part, against, wanted in _GROUPS:
            with suppress(NotMeasured):
                if its := [*filter(wanted, self._ours(f"gemm-{part}"))]:
                    figures = mean_and_range([*map(_lead, its)])
                    card = short_card(its[0].machine)
                    yield [label.format(count=len(its)), against, *figures, card]

    def printed_race(self) -> str:
        """The columns of `speedtrap bench` that fit a page."""
        records = [it for it in self._all("gemm-default") if it.case.shape["m"] == 4096]
        rows = race_rows(records)
        heads = [it for it in rows[0] if it in ("kernel", "verdict") or it not in WORD_COLUMNS]
        heads = [it for it in heads if it not in ("GB/s", "host µs", "loop µs")]
        columns = []
        for head in heads:
            cells = [head, *(row[head].text for row in rows)]
            align = str.ljust if head in WORD_COLUMNS else str.rjust
            columns.append([align(it, max(map(len, cells))) for it in cells])
        head, *lines = ("  ".join(it).rstrip() for it in zip(*columns, strict=True))
        return "\n".join(["```text", race_title(records[0]), head, "─" * len(head), *lines, "```"])

    def suites(self, part: str) -> str:
        ours = self._ours(part := f"gemm-{part}")
        ours.sort(key=lambda it: it.case.suite)
        rivals = [name for name in NAMES if any(name in it.speedup for it in ours)]
        rows = [
            [it.case.suite, _shape(it), *_time(it), *(interval(it.speedup.get(x)) for x in rivals)]
            for it in ours
        ]
        head = ["Suite", "Case", "µs", "TFLOPS", *(f"× {NAMES[it]}" for it in rivals)]
        return f"{table(head, rows)}\n\n{self._setting(part)}"

    def races(self, *parts: str) -> str:
        parts = tuple(f"gemm-{it}" for it in parts)
        rows = [
            [
                *(f"`{it.op}` {_shape(it)}", f"`{it.kernel}`", *_time(it)),
                *(NAMES[_rival(it)], interval(it.speedup[_rival(it)])),
            ]
            for it in sorted(self._ours(*parts), key=lambda it: it.op)
        ]
        head = ["Case", "Kernel", "µs", "TFLOPS", "Against", "Speedup"]
        return f"{table(head, rows)}\n\n{self._setting(*parts)}"

    def losses(self) -> str:
        records = sorted(self._ours("gemm-random"), key=_lead)
        rows = [[_shape(it), *_time(it), interval(it.speedup["torch"])] for it in records[:10]]
        mean, span = mean_and_range([*map(_lead, records)])
        behind = [it for it in records if _lead(it) < 0.99]
        summary = (
            f"Over {len(records)} shapes the geometric mean is {mean} cuBLAS ({span}). "
            f"{sum(_lead(it) > 1 for it in records)} are ahead. {len(behind)} are below 0.99, "
            f"{sum(it.speedup['torch'].high < 0.99 for it in behind)} of them with their whole "
            "interval. The worst:"
        )
        worst = table(["Case", "µs", "TFLOPS", "× cuBLAS"], rows)
        return f"{summary}\n\n{worst}\n\n{self._setting('gemm-random')}"

    def invariant(self) -> str:
        ours = self._ours("gemm-invariant")
        usual = {it.case: it.time_us.median for it in ours if it.kernel == "hopper"}
        shares: dict[str, list[float]] = {}
        for it in (it for it in ours if it.kernel != "hopper" and it.case in usual):
            shares.setdefault(it.case.suite, []).append(usual[it.case] / it.time_us.median)
        rows = [[suite, *mean_and_range(its)] for suite, its in shares.items()]
        listed = table(["Suite", "Over our default", "Range"], rows)
        return f"{listed}\n\n{self._setting('gemm-invariant')}"

    def sustained(self) -> str:
        theirs = {it.case: it for it in self._all("gemm-sustained") if it.baseline}
        rows = [
            [_shape(it), _time(it)[1], interval(it.speedup["torch"])]
            + [f"{1e3 * one.telemetry['energy_j']:.1f}" for one in (it, theirs[it.case])]
            for it in self._ours("gemm-sustained")
        ]
        listed = table(["Case", "TFLOPS", "× cuBLAS", "mJ", "cuBLAS mJ"], rows)
        return f"{listed}\n\n{self._setting('gemm-sustained')}"

    def cpu(self, part: str) -> str:
        rows = [
            [
                *(f"`{it.op}` {size_of(it)}", it.machine["card"], str(it.machine["threads"])),
                interval(it.speedup["torch"]),
            ]
            for it in self._ours(part)
        ]
        return table(["Case", "Processor", "Threads", "× PyTorch"], rows)

    def languages(self, part: str) -> str:
        def row(it: Record) -> list[str]:
            own, shared, seconds = map(it.extra.get, ("lines", "shared_lines", "compile_seconds"))
            speed = [*_time(it), f"{it.speedup['torch'].median:.3f}"]
            costs = [
                f"{own} + {shared}" if shared else f"{own}",
                f"{seconds:.1f}" if seconds else "",
            ]
            return [f"`{it.kernel}`", *speed, *costs]

        ours = self._ours(part)
        listed = table(["Kernel", "µs", "TFLOPS", "× cuBLAS", "Lines", "Compile s"], map(row, ours))
        return f"{listed}\n\n{_shape(ours[0])}. {self._setting(part)}"
