"""`hotspots`: where a model's forward pass spends its time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any

from torch import nn
from torch.autograd import profiler
from torch.utils.flop_counter import FlopCounterMode

from speedtrap.core.dtypes import FULL_PRECISION, dtype_name
from speedtrap.core.errors import UsageError
from speedtrap.judge.trace import events_of
from speedtrap.library.autocast import narrowed
from speedtrap.timing.roofline import place
from speedtrap.torch_internals import fp32_matmul_precision, tree_leaves
from speedtrap.workflows.machine import describe
from speedtrap.workflows.models.call import Call
from speedtrap.workflows.models.own_times import own_times
from speedtrap.workflows.models.problem_file import ProblemFile
from speedtrap.workflows.models.watching import around_each_call
from speedtrap.workflows.models.work import Traffic, is_dense

_LABEL = "speedtrap part "
_TIMED_STEPS = 5
_SLOW_SHARE = 0.02
"""A part with less of the time than this is not written out."""


@dataclass
class Part:
    """All calls of one class of module on the same shapes, less their calls of other modules."""

    kind: str
    shapes: str
    dtype: str
    names: list[str] = field(default_factory=list)
    """The module of each call, as `named_modules()` has it."""
    flops: int = 0
    bytes: int = 0
    time_us: float = 0
    share: float = 0
    of_roofline: float | None = None
    """The least time that its flops and bytes need on this card, over its time."""
    problem: Path | None = None
    note: str | None = None
    """Why it cannot be a problem."""


class Hotspots(list[Part]):
    """The parts, slowest first."""

    card: str

    def __repr__(self) -> str:
        total = sum(it.time_us for it in self)
        rows = [("Part", "Shapes", "Calls", "µs", "Share", "Of roofline", "Problem")]
        for it in self:
            roofline = "" if it.of_roofline is None else f"{it.of_roofline:.0%}"
            figures = str(len(it.names)), f"{it.time_us:,.1f}", f"{it.share:.1%}", roofline
            problem = str(it.problem or it.note or "") if it.share >= _SLOW_SHARE else ""
            rows.append((it.kind, it.shapes, *figures, problem))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        cells = [zip(row, "<<>>>><", widths, strict=True) for row in rows]
        lines = [
            "  ".join(f"{it:{side}{width}}" for it, side, width in row).rstrip() for row in cells
        ]
        return "\n".join([f"{total:,.1f} µs on {self.card}", *lines])


class _Survey:
    """Runs the step once, to find its parts and their work."""

    def __init__(self, model: nn.Module, step: Callable[[], Any]) -> None:
        self.parts: list[Part] = []
        """That of each call, in order. Many calls share one."""
        self.first_calls: dict[int, Call] = {}
        """By the `id` of a part."""
        self._by_signature: dict[Any, Part] = {}
        self._names = {id(module): name for name, module in model.named_modules()}
        self._flops, self._traffic = FlopCounterMode(display=False), Traffic()
        self._flops.mod_tracker = _NoTracker()  # type: ignore[assignment]
        with self._flops, self._traffic, around_each_call(model, self._around):
            outputs = tree_leaves(step())
        self._traffic.current = -1
        for x in filter(is_dense, outputs):
            self._traffic.read(x)
        for number, part in enumerate(self.parts):
            part.bytes += self._traffic.bytes[number]

    @contextmanager
    def _around(self, module: nn.Module, args: Any, kwargs: Any) -> Iterator[None]:
        call = Call(module, args, kwargs)
        if (part := self._by_signature.get(call.signature)) is None:
            floats = (dtype_name(narrowed(x)) for x in call.tensors if x.is_floating_point())
            part = Part(call.kind.__name__, call.shapes, next(floats, "fp32"), note=call.obstacle)
            self._by_signature[call.signature], self.first_calls[id(part)] = part, call
        part.names.append(self._names[id(module)])
        outer, self._traffic.current = self._traffic.current, len(self.parts)
        self.parts.append(part)
        before = self._flops.get_total_flops()
        yield
        flops = self._flops.get_total_flops() - before
        part.flops += flops
        if self._traffic.current != outer:
            self.parts[outer].flops -= flops
        self._traffic.current = outer


class _NoTracker(nullcontext[None]):
    """In the place of the counter's own, whose hooks on every module would undo our fusions."""

    parents = ("Global",)


def _timed(model: nn.Module, step: Callable[[], Any], on_gpu: bool) -> list[float]:
    """The own time of each call of a module, in the order of the calls."""
    numbers = count()
    session = profiler.profile(use_device="cuda" if on_gpu else None, use_kineto=True)
    with (
        session,
        around_each_call(model, lambda *_: profiler.record_function(f"{_LABEL}{next(numbers)}")),
    ):
        step()
    times = own_times(events_of(session), _LABEL, on_gpu)
    return [times.get(f"{_LABEL}{it}", 0.0) for it in range(next(numbers))]


def hotspots(
    model: nn.Module, /, *inputs: Any, out: str | Path | None = None, **keywords: Any
) -> Hotspots:
    """Where the time of `model(*inputs, **keywords)` goes. It is called several times.

    With `out`, each part that has 2% of the time or more is written to that folder as a problem.
    """
    if not isinstance(model, nn.Module):
        raise UsageError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    tensors = [*model.parameters(), *filter(is_dense, tree_leaves((inputs, keywords)))]
    device = "cuda" if any(x.is_cuda for x in tensors) else "cpu"

    def step() -> Any:
        return model(*inputs, **keywords)

    step()  # Builds and loads its kernels.
    survey = _Survey(model, step)
    runs = [_timed(model, step, device == "cuda") for _ in range(_TIMED_STEPS)]
    if any(len(it) != len(survey.parts) for it in runs):
        raise UsageError("the model calls other modules each time that it is given these inputs")
    for part, times in zip(survey.parts, zip(*runs, strict=True), strict=True):
        part.time_us += median(times)

    found = Hotspots(
        sorted({id(it): it for it in survey.parts}.values(), key=lambda it: -it.time_us)
    )
    machine, total = describe(device), sum(it.time_us for it in found)
    found.card = machine["card"]
    precision = "tf32" if fp32_matmul_precision(device) == "tf32" else FULL_PRECISION
    for part in (it for it in found if it.time_us):
        part.share = part.time_us / total
        roofline, _ = place(
            machine, part.dtype, precision, part.flops, part.bytes or 1, part.time_us
        )
        part.of_roofline = roofline["share"] if roofline else None
        if out is not None and part.share >= _SLOW_SHARE and part.note is None:
            part.problem = ProblemFile.of(survey.first_calls[id(part)]).write(Path(out))
    return found
