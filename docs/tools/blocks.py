"""The generated parts of the tutorial's pages. Each public method of `Blocks` is one kind."""

import json
import re
from pathlib import Path

import diagrams
import plots
from races import CUBLAS, NotMeasured, Race, races_in
from tables import table

from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.record import Record

RUNGS = [*(f"hopper_v{rung}" for rung in range(10)), "hopper"]
FP16_CUBLAS = "torch_fp16_accumulate"
_SPEED = ("TFLOPS", "× cuBLAS (95% interval)")


def _name(record: Record) -> str:
    lower = record.precision != FULL_PRECISION
    return f"`{record.kernel}`" + (f" (**{record.precision}**)" if lower else "")


def _ratio(record: Record, baseline: str = CUBLAS) -> str:
    it = record.speedup.get(baseline)
    return f"{it.median:.3f} ({it.low:.3f}–{it.high:.3f})" if it else "1"


def _speed(record: Record) -> tuple[str, str]:
    return f"{record.tflops:.{0 if record.tflops >= 100 else 1}f}", _ratio(record)


def _gain(race: Race, record: Record) -> str:
    """From the ratios to cuBLAS, which are taken within each round."""
    if (parent := race.get(record.parent)) is None:
        return ""
    change = record.speedup[CUBLAS].median / parent.speedup[CUBLAS].median - 1
    return f"{change:+.1%}".replace("-", "−")


def _setting(race: Race) -> str:
    record = race[CUBLAS]
    method, versions = record.method, record.machine["versions"]
    processes = f"each of {method['processes']} fresh processes"
    return (
        f"{race.card}, {record.case}, PyTorch {versions['torch']}. The median of "
        f"{method['repeat']} turns in {processes if method['processes'] > 1 else 'one process'}, "
        f"with {method['rest'] * 1e3:.0f} ms of rest before each turn, in the regime "
        f"`{method['regime']}`."
    )


class Blocks:
    """Each returns Markdown, and leaves the pictures that it refers to in `images`."""

    def __init__(self, published: Path) -> None:
        self._published = published
        self.images: dict[str, str] = {}

    def _races(self, name: str = "ladder") -> list[Race]:
        return races_in(self._published / f"{name}.jsonl")

    def _image(self, name: str, description: str, content: str) -> str:
        self.images[f"{name}.svg"] = content
        return f"![{description}](images/{name}.svg)"

    def _plot(self, name: str, records: list[Record], featured: str | None = None) -> str:
        return self._image(f"{name}-speed", "Speeds as bars", plots.bars(records, featured))

    def diagram(self, name: str) -> str:
        return self._image(name, diagrams.DIAGRAMS[name][0][0], diagrams.draw(name))

    def ladder(self) -> str:
        race = self._races()[0]
        records = race.timed([*RUNGS, CUBLAS, FP16_CUBLAS])
        rows = [(_name(it), *_speed(it), _gain(race, it)) for it in records]
        listed = table(("Kernel", *_SPEED, "Over its parent"), rows)
        return "\n\n".join([self._plot("ladder", records), listed, _setting(race)])

    def gain(self, kernel: str) -> str:
        race = self._races()[0]
        record = race[kernel]
        sentence = f"{_name(record)} runs at **{record.speedup[CUBLAS].median:.2f}× cuBLAS**"
        if gain := _gain(race, record):
            sentence += f", a change of {gain} from `{record.parent}`"
        chain = [record]
        while chain[0].parent in race:
            chain.insert(0, race[chain[0].parent])
        return f"{sentence}.\n\n{self._plot(kernel, [*chain, race[CUBLAS]], kernel)}"

    def sweep(self) -> str:
        race = self._races("ladder-v0-sweep")[0]
        records = sorted((it for it in race.values() if not it.baseline), key=lambda it: -it.tflops)
        rows = [(*it.kernel.replace("x", "×").split("_")[1:], *_speed(it)) for it in records]
        return f"{table(('Block’s tile', 'Warp’s part', *_SPEED), rows)}\n\n{_setting(race)}"

    def stages(self) -> str:
        records = self._races()[0].timed(["hopper_v5_2_stages", "hopper_v5_3_stages", "hopper_v5"])
        rows = [
            (str(n), f"{48 * n} KiB", _name(it), *_speed(it)) for n, it in enumerate(records, 2)
        ]
        return table(("Stages", "Shared memory", "Kernel", *_SPEED), rows)

    def precision(self) -> str:
        race = self._races()[0]
        rows = [
            (_name(it), _speed(it)[0], _ratio(it, FP16_CUBLAS), f"{it.max_difference:.4f}")
            for it in race.timed(["hopper_v5", CUBLAS, "hopper_v6", FP16_CUBLAS])
        ]
        return table(("Kernel", "TFLOPS", "× cuBLAS with fp16 sums", "Largest error"), rows)

    def lanes(self, dtype: str) -> str:
        race = next((it for it in self._races("lanes") if it[CUBLAS].case.dtype == dtype), Race())
        records = sorted(race.values(), key=lambda it: (it.baseline, it.tflops))
        rows = [(_name(it), *_speed(it), _gain(race, it)) for it in records]
        listed = table(("Lane", *_SPEED, "Over its parent"), rows)
        setting = _setting(race)
        return "\n\n".join([self._plot(f"lanes-{dtype}", records), listed, setting])

    def tokenizer(self) -> str:
        race = self._races("lanes-tokenizer")[0]
        rows = [(_name(it), *_speed(it)) for it in race.timed(["tokenizer_kernel", CUBLAS])]
        return (
            f"{table(('Kernel', 'TFLOPS', '× PyTorch (95% interval)'), rows)}\n\n{_setting(race)}"
        )

    def command(self, name: str) -> str:
        commands = dict.fromkeys(it.command for race in self._races(name) for it in race.values())
        lines = (re.findall(r"(.{1,92})(?: (?=--)|$)", it) for it in commands)
        return "\n".join(["```sh", *map(" \\\n  ".join, lines), "```"])

    def nsight(self) -> str:
        race, file = self._races()[0], self._published / "ladder-nsight.json"
        if not file.exists():
            raise NotMeasured(file.name)
        profile = json.loads(file.read_text())
        same = [it for it in self._races() if it.card == profile["card"]]
        rows = [
            (
                *(_name(race[name]), f"{same[0][name].time_us.median:.0f}" if same else ""),
                *(f"{it['time_ns'] / 1e3:.0f}", f"{it['clock_hz'] / 1e9:.2f}"),
                *(f"{it['tensor_percent']:.0f}%", f"{it['dram_read_bytes'] / 1e9:.2f}"),
            )
            for name, it in profile["kernels"].items()
        ]
        head = ("Kernel", "`bench`, µs", "Nsight, µs", "GHz", "Tensor cores busy", "DRAM reads, GB")
        setting = f"{profile['size']}³ fp16; the median of {profile['launches']} launches"
        note = f"{profile['card']}, {setting}, with the clocks left alone."
        if unchecked := [f"`{name}`" for name in RUNGS if name not in profile["kernels"]]:
            note += f" **Not cross-checked:** {', '.join(unchecked)}."
        return f"{table(head, rows)}\n\n{note}"

    def cards(self) -> str:
        races = self._races()
        if len(races) == 1:
            return f"The ladder has records from one model of card only, the {races[0].card}."
        rows = [(_name(races[0][name]), *(_ratio(it[name]) for it in races)) for name in RUNGS]
        return table(("× cuBLAS", *(race.card for race in races)), rows)
