"""The tables of the pages on attention, made from results/published/attention-*."""

import csv
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

from races import NotMeasured
from tables import table

from speedtrap.core.record import Record
from speedtrap.ops.attention.op import OP
from speedtrap.records.store import read_records

_RIVALS = ("cudnn", "flash_attention_3")


def _summary(ratios: Sequence[float]) -> str:
    if not ratios:
        return ""
    span = f" ({min(ratios):.2f}–{max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"**{statistics.geometric_mean(ratios):.2f}×**{span}"


def _over(records: Sequence[Record], rival: str) -> list[float]:
    return [it.speedup[rival].median for it in records if rival in it.speedup]


def _ratio(record: Record, rival: str) -> str:
    return "".join(f"{it:.2f}" for it in _over([record], rival))


def _us(record: Record) -> float:
    assert record.time_us
    return record.time_us.median


def _shares(default: Sequence[Record], other: Sequence[Record]) -> list[float]:
    times = {it.case: _us(it) for it in default}
    return [times[it.case] / _us(it) for it in other]


def _count(records: Sequence[Record]) -> str:
    """How much of their suite they cover."""
    with OP.suites.open() as file:
        whole = sum(it["suite"] == records[0].case.suite for it in csv.DictReader(file))
    return f"{whole}" if len(records) == whole else f"{len(records)} of {whole}"


class AttentionTables:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _records(
        self, part: str, wanted: Callable[[Record], bool] = lambda it: True
    ) -> list[Record]:
        if not (file := self._folder / f"attention-{part}.jsonl").exists():
            raise NotMeasured
        return [it for it in read_records(file) if it.time_us and wanted(it)]

    def _ours(self, part: str, op: str = "attention", kernel: str = "hopper") -> list[Record]:
        direction = "backward" if part == "backward" else ""
        return self._records(
            part, lambda it: (it.op, it.kernel, it.case.direction) == (op, kernel, direction)
        )

    def _setting(self, record: Record) -> str:
        versions, rounds = record.machine["versions"], record.method["repeat"]
        card, dtype = record.machine["card"], record.case.dtype
        numbers = f"{dtype}, precision class {record.precision}"
        return f"{card}, {numbers}, PyTorch {versions['torch']}, {rounds} rounds."

    def attention_headline(self) -> str:
        forward, backward, decode = map(self._ours, ("forward", "backward", "decode"))
        groups = {
            "Forward": [it for it in forward if it.case.suite == "prefill"],
            "Forward, 32 heads on 8, causal, 4,096 tokens": [
                it for it in forward if it.case.suite == "grouped"
            ],
            "Forward, other head counts and ragged lengths": self._ours("ragged"),
            "Backward": backward,
            "Decode": decode,
        }
        rows = [
            [name, _count(its), *(_summary(_over(its, rival)) for rival in _RIVALS)]
            for name, its in groups.items()
        ]
        head = ["Work", "Cases", "Over cuDNN", "Over FlashAttention-3"]
        return f"{table(head, rows)}\n\n{self._setting(forward[0])}"

    def attention_variants(self) -> str:
        pairs = {
            "Deterministic backward": (
                self._ours("backward"),
                self._ours("backward", kernel="deterministic"),
            ),
            "Decode from pages of 16": (
                self._ours("decode"),
                self._ours("decode", "paged_attention"),
            ),
        }
        rows = [[name, _count(it[1]), _summary(_shares(*it))] for name, it in pairs.items()]
        return table(["Work", "Cases", "Over our default"], rows)

    def attention_cases(self) -> str:
        forward = {it.case: it for it in self._ours("forward") + self._ours("ragged")}
        backward = {it.case.plain(): it for it in self._ours("backward")}

        def cells(record: Record | None, rivals: Sequence[str]) -> list[str]:
            if record is None:
                return [""] * (1 + len(rivals))
            return [f"{record.tflops:.0f}", *(_ratio(record, it) for it in rivals)]

        rows = [
            [
                case.size.replace("x", "×") + " causal" * case.options["causal"],
                *cells(forward.get(case), _RIVALS),
                *cells(backward.get(case), _RIVALS[:1]),
            ]
            for case in backward | forward
        ]
        return table(
            ["Case", "TFLOPS", "× cuDNN", "× FlashAttention-3", "Backward TFLOPS", "× cuDNN"], rows
        )

    def attention_decode(self) -> str:
        paged = {it.case: f"{_us(it):.1f}" for it in self._ours("decode", "paged_attention")}
        rows = [
            [
                *(f"{it.case.shape[dim]:,}" for dim in ("batch", "keys")),
                f"{_us(it):.1f}",
                *(_ratio(it, rival) for rival in _RIVALS),
                paged.get(it.case, ""),
            ]
            for it in self._ours("decode")
        ]
        return table(["Batch", "Keys", "µs", "× cuDNN", "× FlashAttention-3", "Paged µs"], rows)

    def attention_ladder(self) -> str:
        ours = self._records("ladder", lambda it: not it.baseline)
        ours.sort(key=lambda it: (not it.kernel.startswith("hopper_v"), it.kernel))
        rows = [
            [f"`{it.kernel}`", it.description, f"{it.tflops:.1f}", _ratio(it, "cudnn")]
            for it in ours
        ]
        head = ["Kernel", "What it adds", "TFLOPS", "× cuDNN"]
        return f"{table(head, rows)}\n\n{ours[0].case}. {self._setting(ours[0])}"
