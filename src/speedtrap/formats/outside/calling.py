"""Calls a model as a case asks: once, or for several steps, after which its state counts too."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.core.case import Case
from speedtrap.core.op import Function
from speedtrap.formats.gradients.passes import Differentiable, Passes
from speedtrap.formats.outside.distributions import STEPS
from speedtrap.formats.outside.drawing import reseed
from speedtrap.formats.outside.operators import tensors_of
from speedtrap.formats.outside.state import Snapshot, collect
from speedtrap.formats.outside.weights import Blank, counterparts
from speedtrap.torch_internals import tree_map_only

_CALL_SEED = 1


def step_count(case: Case) -> int:
    return 3 if case.distribution == STEPS else 1


@dataclass(frozen=True)
class Hints:
    state: tuple[tuple[str, torch.Size], ...]
    rewind: bool
    """Whether an output depends on earlier calls or on random numbers. If so, every call of every
    contender starts from the same state and seed, and the time for that is counted."""
    blanks: frozenset[Blank]
    """The parameters to vary."""
    lends: bool
    """Whether the problem returns memory that its next call overwrites. Outputs are then copied."""
    changed: tuple[int, ...] = ()
    """The input tensors that count as outputs, after the call."""
    returns: bool = True
    differentiable: Differentiable | None = None


@dataclass(frozen=True)
class Baseline:
    """Loaded in place of a solution: the problem's own model, compiled or not."""

    compile: Callable[[Function], Function]

    def __call__(self, model: nn.Module) -> None:
        model.forward = self.compile(model.forward)


class Calling(nn.Module):
    """A function as a model. `inner` is a model that the function uses."""

    def __init__(self, function: Function, inner: nn.Module | None = None) -> None:
        super().__init__()
        self._function, self.inner = [function], inner

    def forward(self, *inputs: Any) -> Any:
        return (
            self._function[0](*inputs)
            if self.inner is None
            else self.inner(*inputs, fn=self._function[0])
        )


def with_changed_inputs(model: Function, hints: Hints) -> Function:
    def call(*inputs: Any) -> Any:
        result, tensors = model(*inputs), tensors_of(inputs)
        return [result] * hints.returns + [tensors[at] for at in hints.changed]

    return call if hints.changed else model


def caller(model: nn.Module, start: Snapshot, case: Case, device: str, hints: Hints) -> Function:
    function = with_changed_inputs(model, hints)

    def rewind() -> None:
        start.restore()
        reseed(_CALL_SEED, device)

    def once(*inputs: Any) -> Any:
        rewind()
        result = function(*inputs)
        return tree_map_only(Tensor, torch.clone, result) if hints.lends else result

    def in_steps(*inputs: Any) -> Any:
        rewind()
        each = len(inputs) // step_count(case)
        steps = (inputs[at * each : (at + 1) * each] for at in range(step_count(case)))
        outputs = [tree_map_only(Tensor, torch.clone, function(*step)) for step in steps]
        return outputs, collect(model, hints.state, device)

    call = in_steps if case.distribution == STEPS else once if hints.rewind else function
    if wanted := hints.differentiable:
        return Passes(call, wanted, counterparts(model, wanted.weights)).for_case(case)
    return call
