"""The tables of docs/results.md and the README, made from results/published/gemm-*."""

import json
import statistics
from pathlib import Path

from tables import table

from speedtrap.core.record import Record
from speedtrap.records.store import read_records

_NAMES = {"torch": "cuBLAS", "torch_compile": "torch.compile", "cublaslt_epilogue": "cuBLASLt"}


def _shape(record: Record) -> str:
    case = record.case
    return f"{'×'.join(map(str, case.shape.values()))} {case.dtype} {case.layout}"


def _rival(record: Record) -> str:
    """The fastest baseline of its race."""
    return min(record.speedup, key=lambda name: record.speedup[name].median)


def _lead(record: Record) -> float:
    return record.speedup[_rival(record)].median


def _ratio(record: Record, baseline: str) -> str:
    ratio = record.speedup[baseline]
    return f"{ratio.median:.3f} ({ratio.low:.3f}–{ratio.high:.3f})"


def _time(record: Record) -> list[str]:
    assert record.time_us and record.tflops
    return [f"{record.time_us.median:.1f}", f"{record.tflops:.0f}"]


def _group(label: str, records: list[Record], against: str) -> list[str]:
    leads = [_lead(record) for record in records]
    span = f"{min(leads):.2f}–{max(leads):.2f}" if len(leads) > 1 else ""
    return [label, against, f"**{statistics.geometric_mean(leads):.2f}×**", span]


class Results:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _all(self, part: str) -> list[Record]:
        return list(read_records(self._folder / f"gemm-{part}.jsonl"))

    def _ours(self, part: str, *suites: str) -> list[Record]:
        ours = (record for record in self._all(part) if not record.baseline)
        return [record for record in ours if not suites or record.case.suite in suites]

    def _random(self) -> list[Record]:
        return self._ours("random") + self._ours("random-2")

    def headline(self) -> str:
        both = "the faster of cuBLAS and torch.compile"
        squares = self._ours("suites", "square")
        large = [record for record in squares if record.case.shape["m"] >= 4096]
        small = [it for it in squares if it not in large] + self._ours("suites", "awkward")
        (gelu, swiglu), (fp32, *fp8) = self._ours("fused"), self._ours("precisions")
        rows = [
            _group("4096³ and 8192³, bf16 and fp16", large, both),
            _group("1024³, 2048³, 3000³, 256×256×65536", small, "the same"),
            _group("Llama-3-8B prefill", self._ours("suites", "prefill"), "the same"),
            _group("Llama-3-8B decode", self._ours("suites", "decode"), "the same"),
            _group("Ragged sizes", self._ours("suites", "ragged"), "the same"),
            _group("Qwen, Gemma, BERT, Whisper prefill", self._ours("models", "prefill"), "cuBLAS"),
            _group("Qwen, Gemma, Whisper decode", self._ours("models", "decode"), "cuBLAS"),
            _group("200 random shapes", self._random(), "cuBLAS"),
            _group("fp32 4096³", [fp32], "cuBLAS"),
            _group("fp8 4096³ and 8192³", fp8, "`torch._scaled_mm`"),
            _group("Bias + GELU 8192×3072×768", [gelu], "cuBLASLt's epilogue"),
            _group("SwiGLU 4096×14336×4096", [swiglu], "torch.compile"),
        ]
        return table(["Work", "Against", "Geometric mean", "Range"], rows)

    def suites(self) -> str:
        rows = [
            [
                it.case.suite,
                _shape(it),
                *_time(it),
                _ratio(it, "torch"),
                _ratio(it, "torch_compile"),
            ]
            for it in self._ours("suites")
        ]
        return table(["Suite", "M×N×K", "µs", "TFLOPS", "× cuBLAS", "× torch.compile"], rows)

    def races(self, *parts: str) -> str:
        rows = [
            [
                f"`{it.op}` {_shape(it)}",
                it.case.name,
                f"`{it.kernel}`",
                *_time(it),
                _NAMES[_rival(it)],
                _ratio(it, _rival(it)),
            ]
            for part in parts
            for it in self._ours(part)
        ]
        return table(["Case", "Name", "Kernel", "µs", "TFLOPS", "Against", "Speedup"], rows)

    def losses(self) -> str:
        records = sorted(self._random(), key=_lead)
        rows = [[_shape(it), *_time(it), _ratio(it, "torch")] for it in records[:10]]
        ahead = sum(_lead(it) > 1 for it in records)
        behind = sum(_lead(it) < 0.99 for it in records)
        count = (
            f"Ahead of cuBLAS on {ahead} of {len(records)}, and below 0.99 on {behind}. The worst:"
        )
        parts = [_group(f"`{it}`", self._ours(it), "cuBLAS") for it in ("random", "random-2")]
        means = table(["Part", "Against", "Geometric mean", "Range"], parts)
        return f"{means}\n\n{count}\n\n{table(['M×N×K', 'µs', 'TFLOPS', '× cuBLAS'], rows)}"

    def sustained(self) -> str:
        theirs = {record.case: record for record in self._all("sustained") if record.baseline}
        rows = [
            [_shape(it), _time(it)[1], _ratio(it, "torch")]
            + [f"{1e3 * one.telemetry['energy_j']:.1f}" for one in (it, theirs[it.case])]
            for it in self._ours("sustained")
        ]
        return table(["M×N×K", "TFLOPS", "× cuBLAS", "mJ", "cuBLAS mJ"], rows)

    def llama(self) -> str:
        rows = [
            [
                line["phase"],
                *(f"{line[key]['median']:.0f}" for key in ("before_us", "after_us")),
                "{median:.3f} ({low:.3f}–{high:.3f})".format(**line["speedup"]),
            ]
            for line in map(json.loads, (self._folder / "gemm-llama.json").read_text().splitlines())
        ]
        return table(["Phase", "Before, µs", "After, µs", "Speedup"], rows)

    def itself(self) -> str:
        first, second = self._all("itself")
        ratios = [x / y for x, y in zip(first.samples_us, second.samples_us, strict=True)]
        rounds = first.method["repeat"]
        races = [
            statistics.median(ratios[at : at + rounds]) for at in range(0, len(ratios), rounds)
        ]
        return (
            f"cuBLAS against itself at {_shape(first)}, in {len(races)} pairs of fresh processes: "
            f"from {min(races):.4f} to {max(races):.4f}."
        )

    def cpu(self) -> str:
        rows = [
            [it.machine["card"], str(it.machine["threads"]), _shape(it), _ratio(it, "torch")]
            for it in self._ours("cpu")
        ]
        return table(["Processor", "Threads", "M×N×K", "× `torch.matmul`"], rows)
