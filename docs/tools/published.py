"""Reads results/published for the docs' tables, and says how a table's records were taken."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from races import NotMeasured

from speedtrap.core.record import Interval, Record
from speedtrap.records.store import read_records

NAMES = {
    "torch": "cuBLAS",
    "torch_tf32": "cuBLAS with TF32",
    "torch_compile": "torch.compile",
    "torch_grouped_mm": "`torch._grouped_mm`",
    "cublaslt_epilogue": "cuBLASLt",
    "deep_gemm": "DeepGEMM",
}


def interval(it: Interval | None) -> str:
    return f"{it.median:.3f} ({it.low:.3f}–{it.high:.3f})" if it else ""


def mean_and_range(ratios: Sequence[float]) -> list[str]:
    span = f"{min(ratios):.2f}–{max(ratios):.2f}" if len(ratios) > 1 else ""
    return [f"**{statistics.geometric_mean(ratios):.2f}×**", span]


def short_card(machine: dict[str, Any]) -> str:
    return machine["card"].removeprefix("NVIDIA ").split()[0]


def size_of(record: Record) -> str:
    return f"{record.case.size.replace('x', '×')} {record.case.dtype}"


def counts(record: Record) -> bool:
    return bool(record.time_us and not record.disturbed)


class Published:
    """A subclass's public methods are kinds of block. Each returns Markdown."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _file(self, name: str) -> Path:
        if not (file := self._folder / name).exists():
            raise NotMeasured(name)
        return file

    def _lines(self, name: str) -> list[dict[str, Any]]:
        return [*map(json.loads, self._file(name).read_text().splitlines())]

    def _all(self, *parts: str) -> list[Record]:
        return [it for part in parts for it in read_records(self._file(f"{part}.jsonl"))]

    def _ours(self, *parts: str) -> list[Record]:
        """Those that passed, and were timed undisturbed."""
        if not (found := [it for it in self._all(*parts) if counts(it) and not it.baseline]):
            raise NotMeasured(parts)
        return found

    def _setting(self, *parts: str) -> str:
        settings = dict.fromkeys(
            f"{it.machine['card']}, PyTorch {it.machine['versions']['torch']}, regime "
            f"`{it.method['regime']}`, {it.method['repeat']} rounds."
            for it in self._ours(*parts)
        )
        classes = dict.fromkeys(it.precision for it in self._ours(*parts))
        settings[f"Precision class: {' or '.join(classes)}."] = None
        own = [it for it in self._all(*parts) if not it.baseline and it.verdict != "unjudged"]
        if lost := sum(not counts(it) for it in own):
            settings[f"Left out, as failed or disturbed: {lost} of {len(own)}."] = None
        return " ".join(settings)
