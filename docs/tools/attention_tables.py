"""The tables of the pages on attention, made from results/published/attention-*."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from published import Published, mean_and_range, short_card
from races import NotMeasured
from tables import table

from speedtrap.core.record import Record
from speedtrap.ops.attention.op import OP

_RIVALS = {"cudnn": "cuDNN", "flash_attention_3": "FlashAttention-3"}


def _summary(ratios: Sequence[float]) -> str:
    if not ratios:
        return ""
    mean, span = mean_and_range(ratios)
    return f"{mean} ({span})" if span else mean


def _over(records: Sequence[Record], rival: str) -> list[float]:
    return [it.speedup[rival].median for it in records if rival in it.speedup]


def _ratio(record: Record, rival: str) -> str:
    return "".join(f"{it:.2f}" for it in _over([record], rival))


def _us(record: Record) -> float:
    assert record.time_us
    return record.time_us.median


def _shares(default: Sequence[Record], other: Sequence[Record]) -> list[float]:
    times = {it.case: _us(it) for it in default}
    return [times[it.case] / _us(it) for it in other if it.case in times]


def _count(records: Sequence[Record]) -> str:
    """How much of their suite they cover."""
    with OP.suites.open() as file:
        whole = sum(it["suite"] == records[0].case.suite for it in csv.DictReader(file))
    return f"{whole}" if len(records) == whole else f"{len(records)} of {whole}"


class AttentionTables(Published):
    def _of(self, part: str, op: str = "attention", kernel: str = "hopper") -> list[Record]:
        wanted = (op, kernel, "backward" if part.endswith("backward") else "")
        with suppress(NotMeasured):
            records = self._ours(f"attention-{part}")
            return [it for it in records if (it.op, it.kernel, it.case.direction) == wanted]
        return []

    def _groups(self) -> dict[str, list[Record]]:
        forward = self._of("forward")
        groups = {
            "forward": [it for it in forward if it.case.suite == "prefill"],
            "forward, 32 heads on 8, causal": [it for it in forward if it.case.suite == "grouped"],
            "forward, other head counts and ragged lengths": self._of("ragged"),
            "backward": self._of("backward"),
            "backward, other head counts and ragged lengths": self._of("ragged-backward"),
            "decode": self._of("decode"),
        }
        return {name: its for name, its in groups.items() if its}

    def headline_rows(self) -> Iterator[list[str]]:
        for name, its in self._groups().items():
            part = f" ({count} cases)" if " of " in (count := _count(its)) else ""
            for rival, shown in _RIVALS.items() if "," not in name else ():
                if ratios := _over(its, rival):
                    card = short_card(its[0].machine)
                    yield [f"Attention, {name}{part}", shown, *mean_and_range(ratios), card]

    def attention_headline(self) -> str:
        rows = [
            [
                name.capitalize(),
                _count(its),
                *(_summary(_over(its, rival)) for rival in _RIVALS),
                short_card(its[0].machine),
            ]
            for name, its in self._groups().items()
        ]
        head = ["Work", "Cases", *(f"Over {it}" for it in _RIVALS.values()), "Card"]
        parts = (f"attention-{it}" for it in ("forward", "ragged", "backward", "decode"))
        return f"{table(head, rows)}\n\nbf16 with fp32 sums. {self._setting(*parts)}"

    def attention_variants(self) -> str:
        pairs = {
            "Deterministic backward": (
                self._of("backward"),
                self._of("backward", kernel="deterministic"),
            ),
            "Decode from pages of 16": (
                self._of("decode"),
                self._of("decode", "paged_attention"),
            ),
        }
        rows = [
            [name, _count(it[1]), _summary(_shares(*it))] for name, it in pairs.items() if it[1]
        ]
        return table(["Work", "Cases", "Over our default"], rows)

    def attention_cases(self) -> str:
        forward = {it.case: it for it in self._of("forward") + self._of("ragged")}
        gradients = self._of("backward") + self._of("ragged-backward")
        backward = {it.case.plain(): it for it in gradients}

        def cells(record: Record | None, rivals: Collection[str]) -> list[str]:
            if record is None:
                return [""] * (1 + len(rivals))
            return [f"{record.tflops:.0f}", *(_ratio(record, it) for it in rivals)]

        rows = [
            [
                case.size.replace("x", "×") + " causal" * case.options["causal"],
                *cells(forward.get(case), _RIVALS),
                *cells(backward.get(case), ["cudnn"]),
            ]
            for case in backward | forward
        ]
        return table(
            ["Case", "TFLOPS", "× cuDNN", "× FlashAttention-3", "Backward TFLOPS", "× cuDNN"], rows
        )

    def attention_decode(self) -> str:
        paged = {it.case: f"{_us(it):.1f}" for it in self._of("decode", "paged_attention")}
        rows = [
            [
                *(f"{it.case.shape[dim]:,}" for dim in ("batch", "keys")),
                f"{_us(it):.1f}",
                *(_ratio(it, rival) for rival in _RIVALS),
                paged.get(it.case, ""),
            ]
            for it in self._of("decode")
        ]
        return table(["Batch", "Keys", "µs", "× cuDNN", "× FlashAttention-3", "Paged µs"], rows)

    def attention_ladder(self) -> str:
        ours = self._ours("attention-ladder")
        ours.sort(key=lambda it: (not it.kernel.startswith("hopper_v"), it.kernel))
        rows = [
            [f"`{it.kernel}`", it.description, f"{it.tflops:.1f}", _ratio(it, "cudnn")]
            for it in ours
        ]
        head = ["Kernel", "What it adds", "TFLOPS", "× cuDNN"]
        return f"{table(head, rows)}\n\n{ours[0].case}. {self._setting('attention-ladder')}"
