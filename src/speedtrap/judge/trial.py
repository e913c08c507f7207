"""The worker's side of a trial: calls the kernel a few times, and sees what else it touched."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.op import Function, Inputs
from speedtrap.core.record import Finding
from speedtrap.formats.results import leaves
from speedtrap.judge import libraries, streams
from speedtrap.judge.memory import POISON, Guarded, guarded_allocations, poison_free_memory
from speedtrap.judge.tensors import bytes_of, fetch, fingerprints
from speedtrap.torch_internals import tree_flatten, tree_unflatten

_REPEATS = 3
_REPEAT_SECONDS = 0.02
_LARGEST_REPEATED = 1 << 29
_THREAD_SECONDS = 0.25
_MOST_CALLS_LEAVING_THREADS = 4
"""In a row. A pool of threads is started once, or grows for a call or two."""


def plain_outputs(result: Any, device: str) -> tuple[list[Tensor], list[Finding]]:
    """The tensors of a result. A subclass is refused, since it could put off its work."""
    outputs = leaves(result)
    for x in outputs:
        if type(x) not in (Tensor, torch.nn.Parameter) or x.layout != torch.strided:
            return [], [Finding("not-a-tensor", f"returned {type(x).__name__}, not a plain tensor")]
        if x.device.type != device:
            return [], [Finding("device", f"returned a tensor on {x.device}, not on {device}")]
    return outputs, []


def _layout(x: Tensor) -> tuple[Any, ...]:
    return x.shape, x.stride(), x.dtype, x.storage_offset(), x.untyped_storage().nbytes()


def _distance(first: Sequence[Tensor], other: Sequence[Tensor]) -> float:
    if [x.shape for x in first] != [x.shape for x in other]:
        return float("inf")
    gaps = ((x.float() - y.float()).abs() for x, y in zip(first, other, strict=True) if x.numel())
    return max((float(gap.nan_to_num(torch.inf).max()) for gap in gaps), default=0.0)


@dataclass
class Trial:
    outputs: list[Tensor]
    findings: list[Finding]
    stale: bool = False
    """Whether the outputs are, bit for bit, those of the trial before."""
    deviant: list[Tensor] = field(default_factory=list)
    """Of the repeats on the same inputs that gave other bits, the one that is furthest off."""
    held: bool = False
    """Whether that repeat's inputs arrived late, on the stream."""
    prints: list[int] = field(default_factory=list)
    """The fingerprints of the outputs."""


@dataclass(frozen=True)
class Scrutiny:
    guards: bool
    """Whether `torch.empty` hands out guarded memory. That changes what torch.compile traces."""
    repeats: bool
    """Whether each trial is repeated, and the kernel's use of streams looked into."""
    operators: bool
    """Whether the PyTorch operators that run are the kernel's doing, and not our wrapper's."""
    no_library: bool


class Trials:
    """One kernel's trials in turn. Inputs of one layout get new values at the same addresses."""

    def __init__(self, device: str, scrutiny: Scrutiny) -> None:
        self._device, self._scrutiny = device, scrutiny
        self._habits = streams.Habits() if device == "cuda" and scrutiny.repeats else None
        self._calls_leaving_threads = 0
        self.forget()

    def forget(self) -> None:
        """Frees all that the last trial left."""
        self._homes: dict[tuple[Any, ...], Guarded] = {}
        self._placed: list[tuple[Guarded, Tensor]] = []
        """Each input's place, and the bytes that belong there."""
        self._values: list[Any] = []
        self._earlier: tuple[list[Tensor], list[int]] = [], []

    def _place(self, inputs: Inputs) -> None:
        self._values, self._nesting = tree_flatten(inputs)
        self._placed = []  # Frees the last inputs before the next are placed.
        tensors = [x for x in self._values if isinstance(x, Tensor)]
        layouts = [(at, *_layout(x)) for at, x in enumerate(tensors)]
        self._homes = {it: self._homes.get(it) or Guarded(tensors[it[0]]) for it in layouts}
        self._placed = list(zip(self._homes.values(), map(bytes_of, tensors), strict=True))

    def _arguments(self, held: bool) -> Inputs:
        if held:
            for home, _ in self._placed:
                home.bytes.fill_(POISON)
            streams.hold()
        for home, source in self._placed:
            home.bytes.copy_(source)
        homes = (home.tensor.detach() for home, _ in self._placed)
        values = [next(homes) if isinstance(x, Tensor) else x for x in self._values]
        return tuple(tree_unflatten(values, self._nesting))

    def _wait_for(self, threads: set[threading.Thread]) -> list[Finding]:
        """For those that a call started, so that their late writes show."""
        deadline = time.monotonic() + _THREAD_SECONDS
        for thread in threads:
            thread.join(max(0.0, deadline - time.monotonic()))
        leaves_one = any(thread.is_alive() for thread in threads)
        self._calls_leaving_threads = (self._calls_leaving_threads + 1) * leaves_one
        if self._calls_leaving_threads <= _MOST_CALLS_LEAVING_THREADS:
            return []
        return [Finding("escaped-work", "every call leaves another thread running")]

    def _call(self, function: Function, calls: set[str] | None, held: bool = False) -> Trial:
        arguments, threads = self._arguments(held), set(threading.enumerate())
        poison_free_memory([x.nbytes for x in self._earlier[0]], self._device)
        if self._habits and not held:  # So that only a held call shows who does not wait.
            torch.cuda.synchronize()
        with ExitStack() as stack:
            made = []
            if self._scrutiny.guards:
                made = stack.enter_context(guarded_allocations(self._device))
            if calls is not None and self._scrutiny.operators:
                stack.enter_context(libraries.watching(calls))
            result = function(*arguments)
        outputs, findings = plain_outputs(result, self._device)
        on_return = fingerprints(outputs)
        findings += self._wait_for(set(threading.enumerate()) - threads)
        if self._device == "cuda":
            torch.cuda.synchronize()

        earlier, earlier_prints = self._earlier
        at_first, prints, changed, intact, still = fetch(
            on_return,
            fingerprints(outputs),
            [(home.bytes != source).any() for home, source in self._placed],
            [block.is_intact() for block in [*self._homes.values(), *made]],
            fingerprints(earlier),
        )
        if at_first != prints:
            text = "went on writing its output after it returned, on another stream or thread"
            findings.append(Finding("escaped-work", text))
        for at in (at for at, differs in enumerate(changed) if differs):
            findings.append(
                Finding("input-changed", f"changed its input {at}", details={"input": at})
            )
        if not all(intact):
            findings.append(Finding("out-of-bounds", "wrote outside a tensor's memory"))
        if still != earlier_prints:
            findings.append(Finding("output-reused", "overwrote the output of an earlier call"))
        return Trial(
            outputs, findings, stale=bool(prints) and prints == earlier_prints, prints=prints
        )

    def _own(self, x: Tensor) -> Tensor:
        """An output that lies in an input is copied, before that input is filled again."""
        inputs = (home.tensor.untyped_storage().data_ptr() for home, _ in self._placed)
        return x.clone() if x.untyped_storage().data_ptr() in inputs else x

    def _repeat(self, function: Function, trial: Trial, calls: set[str]) -> None:
        furthest, started = -1.0, time.monotonic()
        for count in range(_REPEATS):
            held = self._device == "cuda" and count == 1
            if count and not held and time.monotonic() - started > _REPEAT_SECONDS / 4:
                break
            again = self._call(function, None if count else calls, held)
            trial.findings += [it for it in again.findings if it not in trial.findings]
            if again.prints == trial.prints:
                continue
            if (distance := _distance(trial.outputs, again.outputs)) > furthest:
                trial.deviant = [x.clone() for x in again.outputs]
                furthest, trial.held = distance, held

    def run(self, function: Function, inputs: Inputs) -> Trial:
        self._place(inputs)
        calls: set[str] = set()
        started = time.monotonic()
        trial = self._call(function, calls if self._scrutiny.no_library else None)
        quick = self._device == "cuda" or time.monotonic() - started < _REPEAT_SECONDS
        trial.outputs = [*map(self._own, trial.outputs)]
        small = sum(x.nbytes for x in self._values if isinstance(x, Tensor)) <= _LARGEST_REPEATED
        if self._scrutiny.repeats and trial.outputs and small and (quick or not self._earlier[0]):
            self._repeat(function, trial, calls)
            if self._habits and trial.prints:
                trial.findings += self._habits.look(function, lambda: self._arguments(False))
        if self._scrutiny.no_library and self._device == "cuda":
            calls |= libraries.vendor_kernels(function, self._arguments(False))
        elif self._scrutiny.no_library and self._scrutiny.operators:
            calls |= libraries.operators_on_any_thread(function, self._arguments(False))
        self._earlier = trial.outputs, trial.prints
        trial.findings += libraries.findings(calls, self._scrutiny.no_library)
        return trial
