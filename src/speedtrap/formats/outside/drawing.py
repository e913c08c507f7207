"""Draws a problem's inputs: as it gives them, or stronger.

Only the random numbers that a problem asks for are changed. What it builds from them stays what
it was: a triangle, a symmetric matrix, a row of probabilities, a label.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from speedtrap.formats.outside.distributions import CHANGES, GIVEN, SIGNED, STEPS, VARIED, parse
from speedtrap.formats.outside.operators import is_float
from speedtrap.torch_internals import tree_flatten, tree_unflatten

_UNIFORM = (torch.rand, torch.rand_like, Tensor.uniform_)
_NORMAL = (torch.randn, torch.randn_like, Tensor.normal_)
_EMPTY = (torch.empty, torch.empty_like)


@contextmanager
def seeded(seed: int, device: str) -> Iterator[None]:
    """Seeds the global generators, and gives the caller's states back afterwards."""
    of_python, of_numpy = random.getstate(), numpy.random.get_state()
    try:
        cards = [torch.cuda.current_device()] if device == "cuda" else []
        with torch.random.fork_rng(cards, device_type="cuda"):
            reseed(seed, device)
            random.seed(seed)
            numpy.random.seed(seed)
            yield
    finally:
        random.setstate(of_python)
        numpy.random.set_state(of_numpy)


def reseed(seed: int, device: str) -> None:
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed(seed)


class _Stronger(TorchFunctionMode):
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        x = func(*args, **kwargs or {})
        if func in _EMPTY and not x.is_meta:  # So that every process has the same bytes.
            raw = torch.tensor([], dtype=torch.uint8, device=x.device)
            raw.set_(x.untyped_storage()).fill_(255)
        elif func in _UNIFORM + _NORMAL and x.numel() > 1 and not x.is_meta:
            if SIGNED in self._names and func in _UNIFORM and is_float(x) and (low := x.min()) >= 0:
                x.sub_((low + x.max()) / 2).mul_(4)
            for name in self._names:
                CHANGES[name].apply(x)
        return x


class OnDevice(TorchFunctionMode):
    """Sends what a problem puts on "cuda" to another device."""

    def __init__(self, device: str) -> None:
        self._device = device

    def _moved(self, value: Any) -> Any:
        is_place = isinstance(value, str | torch.device) and str(value).startswith("cuda")
        return self._device if is_place else value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.cuda:
            return args[0].to(self._device)
        moved = {key: self._moved(value) for key, value in (kwargs or {}).items()}
        return func(*map(self._moved, args), **moved)


@contextmanager
def placed(device: str) -> Iterator[None]:
    """For code that names "cuda" outright. Does nothing on a GPU."""
    if device == "cuda":
        yield
        return
    generator = torch.Generator

    class CpuGenerator(generator):  # type: ignore[misc,valid-type]
        def __new__(cls, device: Any = None) -> Any:
            return generator()

    torch.Generator = CpuGenerator  # type: ignore[misc]
    try:
        with OnDevice(device):
            yield
    finally:
        torch.Generator = generator  # type: ignore[misc]


def draw(make: Callable[[], Any], distribution: str, seed: int, device: str) -> list[Any]:
    names, only = parse(distribution)

    def made_on(default: str, names: Sequence[str]) -> tuple[list[Any], Any]:
        with seeded(seed, device), torch.device(default), placed(device), _Stronger(names):
            return tree_flatten(list(make()))

    def values(names: Sequence[str]) -> tuple[list[Any], Any]:
        """On the GPU, which is far quicker, unless the code takes the CPU for granted."""
        try:
            return made_on(device, names)
        except (RuntimeError, TypeError) as error:
            if device == "cpu" or isinstance(error, torch.OutOfMemoryError):
                raise
        return made_on("cpu", names)

    leaves, nesting = values(names)
    kept = [
        at
        for at, x in enumerate(leaves)
        if isinstance(x, Tensor) and (not is_float(x) or only not in (None, at))
    ]
    # Labels, indices and masks may have been made from floats.
    if kept and distribution not in (GIVEN, STEPS, VARIED):
        given, _ = values([])
        leaves = [given[at] if at in kept else x for at, x in enumerate(leaves)]
    leaves = [x.detach().to(device) if isinstance(x, Tensor) else x for x in leaves]
    return list(tree_unflatten(leaves, nesting))
