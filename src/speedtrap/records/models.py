"""Records of whole models, as benchmarks/models writes them: races of a step, and fidelity."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from speedtrap.core.errors import UsageError
from speedtrap.core.record import MOST_CONTENTION, Interval
from speedtrap.records.damage import damaged_field
from speedtrap.records.lines import read_lines

SUFFIX = ".ndjson"
VERSION = 1
EAGER, COMPILE, OURS, BOTH, LIGER = "eager", "compile", "accelerate", "accelerate+compile", "liger"
BASELINES = (EAGER, COMPILE)

Made = TypeVar("Made")


@dataclass(frozen=True)
class Scene:
    model: str
    layers: int
    kind: str
    batch: int
    tokens: int
    """In decode, those that the cache holds. It has twice as many places."""
    graph: bool = False
    """Whether the step is captured in a CUDA graph."""
    vocabulary: int = 32000
    keep_logits: bool = True

    def __str__(self) -> str:
        work = f"{self.kind} on {self.batch}×{self.tokens:,} tokens"
        if self.kind == "decode":
            graph = "in a CUDA graph" if self.graph else "with no graph"
            work = f"decode of batch {self.batch} after {self.tokens:,} tokens, {graph}"
        if not self.keep_logits:
            work += f", vocabulary of {self.vocabulary:,}, no logits kept"
        return f"{self.model}, {self.layers} layers: {work}"


@dataclass(frozen=True)
class Way:
    """One way of running a scene."""

    time_us: Interval
    speedup: dict[str, Interval]
    peak_bytes: int | None
    relative_difference: float
    graph_break: str | None
    contention: float


@dataclass(frozen=True)
class ModelRace:
    name: str
    created: str
    machine: dict[str, Any]
    method: dict[str, float]
    scene: Scene
    weight_bytes: int
    ways: dict[str, Way]
    failed: dict[str, str]

    @property
    def rival(self) -> str | None:
        """The faster of eager PyTorch and torch.compile."""
        ran = (it for it in BASELINES if it in self.ways)
        return min(ran, key=lambda it: self.ways[it].time_us.median, default=None)

    @property
    def disturbed(self) -> bool:
        return any(it.contention > MOST_CONTENTION for it in self.ways.values())

    def lead(self, way: str = OURS) -> Interval | None:
        """Its speedup over the rival."""
        return self.ways[way].speedup.get(self.rival or "") if way in self.ways else None


@dataclass(frozen=True)
class Fidelity:
    model: str
    created: str
    machine: dict[str, Any]
    layers: int
    all_layers: bool
    vocabulary: int
    errors: dict[str, dict[str, float]]
    """For each way, the relative error of its logits and its gradients."""
    losses: dict[str, list[float]]

    @property
    def name(self) -> str:
        return self.model if self.all_layers else f"{self.model}, first {self.layers} layers"

    def gap(self, way: str, other: str) -> float:
        """The mean distance between two loss curves."""
        pairs = zip(self.losses[way], self.losses[other], strict=True)
        return statistics.mean(abs(x - y) for x, y in pairs)


def _made(kind: type[Made], data: dict[str, Any], **parts: Any) -> Made:
    return kind(**{name: data[name] for name in kind.__annotations__} | parts)


def _way(data: dict[str, Any]) -> Way:
    speedup = {name: Interval(**it) for name, it in data["speedup"].items()}
    return _made(Way, data, time_us=Interval(**data["time_us"]), speedup=speedup)


def _has_whole_curves(record: Fidelity) -> bool:
    steps = len(record.losses.get(EAGER, ()))
    return OURS in record.losses and all(
        len(it) == steps > 0 and all(0 <= loss < math.inf for loss in it)
        for it in record.losses.values()
    )


def _parse(data: dict[str, Any], where: str) -> ModelRace | Fidelity:
    if data.get("version") != VERSION:
        raise UsageError(f"{where}: this speedtrap reads models' records of version {VERSION}")
    record: ModelRace | Fidelity
    try:
        if "losses" in data:
            record = _made(Fidelity, data)
        else:
            ways = {name: _way(it) for name, it in data["ways"].items()}
            record = _made(ModelRace, data, scene=_made(Scene, data["scene"]), ways=ways)
    except (KeyError, TypeError, AttributeError) as error:
        raise UsageError(f"{where}: damaged record ({error})") from error
    field = damaged_field(record)
    if field or (isinstance(record, Fidelity) and not _has_whole_curves(record)):
        raise UsageError(f"{where}: damaged record (its `{field or 'losses'}` is not valid)")
    return record


def is_model_record(data: dict[str, Any]) -> bool:
    return {"scene", "ways"} <= data.keys() or {"errors", "losses"} <= data.keys()


@dataclass(frozen=True)
class ModelRecords:
    races: list[ModelRace]
    fidelity: list[Fidelity]

    def __len__(self) -> int:
        return len(self.races) + len(self.fidelity)


def read_model_records(files: Iterable[Path]) -> ModelRecords:
    """In the files' order. Of one scene or model on one card, the newest counts."""
    newest: dict[tuple[type, str, str], ModelRace | Fidelity] = {}
    for path in files:
        for number, data in read_lines(path):
            record = _parse(data, f"{path}, line {number}")
            key = type(record), record.name, str(record.machine.get("card"))
            newest[key] = max(record, newest.get(key, record), key=lambda it: it.created)
    return ModelRecords(
        [it for it in newest.values() if isinstance(it, ModelRace)],
        [it for it in newest.values() if isinstance(it, Fidelity)],
    )
