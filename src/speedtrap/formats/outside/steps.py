"""Step functions, such as `round`, a comparison or `topk`, turn one ulp into a whole unit.

The reference run logs what each of them chose. Noisy runs repeat those choices, so that their
errors stay small and smooth. Two more runs push each step's argument up and down by as much as it
may err, which shows the outputs that may rightly differ.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from speedtrap.formats.outside.magnitudes import local_scale, magnitudes
from speedtrap.formats.outside.operators import (
    COMPARISONS,
    SELECTIONS,
    Operators,
    cast_target,
    is_float,
    name_of,
    step_argument,
    tensors_of,
    terms,
)
from speedtrap.torch_internals import argument_names, mutates_arguments

Key = tuple[str, torch.Size, int]
"""The operator, the shape of its argument, and how many such calls came before."""


def _by_name(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return {**dict(zip(argument_names(func), args, strict=False)), **kwargs}


def _argument(func: Any, args: Any, kwargs: Any) -> Tensor:
    x: Tensor = args[step_argument(func, args, kwargs)]
    return x


def _decisive(func: Any, args: Any, kwargs: Any) -> Tensor:
    """A copy of the value whose error decides the step: for a comparison, the difference."""
    x = _argument(func, args, kwargs)
    between_tensors = name_of(func) in COMPARISONS and is_float(args[1])
    return x - args[1] if between_tensors else x.clone()


@dataclass
class LoggedStep:
    name: str
    value: Tensor
    """What decided it, in the reference run."""
    result: Tensor
    """For a selection, the indices."""
    options: dict[str, Any]
    margin: Tensor | None = None
    """How far an honest kernel's `value` may be off. None if no run has erred in it."""

    @property
    def dim(self) -> int | None:
        """Along which a selection chooses; None for an argmax of all elements."""
        dim: int | None = self.options.get("dim", None if self.name.startswith("arg") else -1)
        return dim


class _Handler:
    """Runs the step functions of one run, pairing each with the same call of the reference run."""

    def __init__(self, log: dict[Key, LoggedStep], selections: bool) -> None:
        self._log, self._selections = log, selections
        self._calls: Counter[tuple[str, torch.Size]] = Counter()

    def __call__(self, func: Any, args: Any, kwargs: Any) -> Any:
        if name_of(func) in SELECTIONS and not self._selections:
            return func(*args, **kwargs)
        kind = name_of(func), _argument(func, args, kwargs).shape
        self._calls[kind] += 1
        return self.run((*kind, self._calls[kind]), func, args, kwargs)

    def run(self, key: Key, func: Any, args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class Logger(_Handler):
    """`selections` is whether the problem uses any selection's indices. If not, none is a step."""

    undefined = False
    """Whether a NaN, or a value out of range, was cast to an integer."""

    def run(self, key: Key, func: Any, args: Any, kwargs: Any) -> Any:
        value, target = _decisive(func, args, kwargs), cast_target(func, args, kwargs)
        if target and not target.is_floating_point and target != torch.bool:
            limits = torch.iinfo(target)
            self.undefined |= not bool(((value > limits.min - 1) & (value < limits.max + 1)).all())
        result = func(*args, **kwargs)
        options = {k: it for k, it in _by_name(func, args, kwargs).items() if not tensors_of(it)}
        self._log[key] = LoggedStep(key[0], value, tensors_of(result)[-1].clone(), options)
        return result


class Replayer(_Handler):
    """Repeats the logged choices. With a `margin`, it also widens each step's margin to that many
    times the error that this run has there."""

    def __init__(self, log: dict[Key, LoggedStep], selections: bool, margin: float = 0) -> None:
        super().__init__(log, selections)
        self._factor = margin

    def _widen_margin(self, step: LoggedStep, value: Tensor) -> None:
        error = magnitudes(value - step.value)
        if error.any():
            margin = self._factor * torch.maximum(local_scale(error), error / 2)
            margin += 2 * torch.finfo(value.dtype).eps * magnitudes(value)
            step.margin = margin if step.margin is None else torch.maximum(step.margin, margin)

    def run(self, key: Key, func: Any, args: Any, kwargs: Any) -> Any:
        step = self._log.get(key)
        if step and self._factor:
            self._widen_margin(step, _decisive(func, args, kwargs))
        result = func(*args, **kwargs)
        if step and (chosen := tensors_of(result)[-1]).shape == step.result.shape:
            chosen.copy_(step.result)
            if step.name == "topk" and not step.options.get("sorted", True):
                result[0].copy_(args[0].gather(step.dim, chosen))
        return result


class _Pusher(_Handler):
    def __init__(self, log: dict[Key, LoggedStep], selections: bool, sign: int) -> None:
        super().__init__(log, selections)
        self._sign = sign
        self.changed = self.changed_a_selection = False

    def _select(self, step: LoggedStep, func: Any, args: Any, kwargs: Any) -> Any:
        """Every second value in order moves the other way, so close neighbours change places."""
        x = args[0].flatten() if step.dim is None else args[0]
        dim = step.dim or 0
        if step.margin is None and step.options.get("stable"):
            return func(*args, **kwargs)
        margin = x.abs() * 2**-40 + 1e-300 if step.margin is None else step.margin.reshape(x.shape)
        ranks = x.argsort(dim=dim, stable=True).argsort(dim=dim)
        pushed = x + (ranks % 2 * 2 - 1) * self._sign * margin.nan_to_num(0.0, 0.0)
        indices = tensors_of(func(pushed.reshape(args[0].shape), *args[1:], **kwargs))[-1]
        result = func(*args, **kwargs)
        self.changed_a_selection |= not torch.equal(indices, tensors_of(result)[-1])
        tensors_of(result)[-1].copy_(indices)
        return result

    def run(self, key: Key, func: Any, args: Any, kwargs: Any) -> Any:
        step = self._log.get(key)
        if step and step.name in SELECTIONS:
            return self._select(step, func, args, kwargs)
        if not step or step.margin is None:
            return func(*args, **kwargs)
        x = _argument(func, args, kwargs)
        pushed = x + self._sign * step.margin.to(x.dtype)
        if step.name in ("eq", "ne"):  # Pushing would undo every equality, so close values meet.
            pushed = torch.where((x - args[1]).abs() <= step.margin, args[1], x).to(x.dtype)
        if step.name == "copy":
            result = func(args[0], pushed, *args[2:], **kwargs)
        else:
            result = func(pushed, *args[1:], **kwargs)
            result = x.copy_(result) if mutates_arguments(func) else result
        self.changed |= not torch.equal(result.double(), step.result.double())
        return result


class Pushed(Operators):
    """Pushes the argument of each step by its margin, up for a `sign` of 1 and down for -1."""

    def __init__(self, log: dict[Key, LoggedStep], selections: bool, sign: int) -> None:
        self._pusher = _Pusher(log, selections, sign)
        super().__init__(self._pusher)
        self._summed = False

    @property
    def bounds_the_outputs(self) -> bool:
        """Not once changed steps were summed, where they can cancel, nor if a third value may be
        as close as the two that a selection swapped."""
        return not (self._summed or self._pusher.changed_a_selection)

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if self._pusher.changed and (outputs := tensors_of(result)):
            self._summed |= terms(func, args, outputs[0]) > 1
        return result
