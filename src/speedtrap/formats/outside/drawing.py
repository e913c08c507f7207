"""Draws a problem's inputs: as it gives them, or stronger.

Only the random numbers that a problem asks for are changed. What it builds from them stays what
it was: a triangle, a symmetric matrix, a row of probabilities, a label.
"""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_unflatten

GIVEN, SIGNED, LARGE = "given", "signed", "large"

_UNIFORM = (torch.rand, torch.rand_like, Tensor.uniform_)
_NORMAL = (torch.randn, torch.randn_like, Tensor.normal_)
_EMPTY = (torch.empty, torch.empty_like)


def is_float(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point()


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
    def __init__(self, signed: bool, factor: float) -> None:
        self._signed, self._factor = signed, factor

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        x = func(*args, **kwargs or {})
        if func in _EMPTY and not x.is_meta:  # So that every process has the same bytes.
            torch.tensor([], dtype=torch.uint8, device=x.device).set_(x.untyped_storage()).fill_(
                255
            )
        elif func in _UNIFORM + _NORMAL and x.numel() > 1:
            if self._signed and func in _UNIFORM and (low := x.min()) >= 0:
                x.sub_((low + x.max()) / 2).mul_(4)
            if self._factor != 1:
                x.mul_(self._factor)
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


def draw(
    make: Callable[[], Any], distribution: str, seed: int, device: str, dtype: str
) -> list[Any]:
    """`distribution` is one of the three, `signed+large`, or `signed:N` for input N alone."""
    kinds, _, only = distribution.partition(":")
    factor = (8 if dtype == "fp16" else 32) if LARGE in kinds else 1

    def made_on(default: str, signed: bool, factor: float) -> tuple[list[Any], Any]:
        with seeded(seed, device), torch.device(default), placed(device), _Stronger(signed, factor):
            return tree_flatten(list(make()))

    def values(signed: bool, factor: float) -> tuple[list[Any], Any]:
        """On the GPU, which is far quicker, unless the code takes the CPU for granted."""
        try:
            return made_on(device, signed, factor)
        except (RuntimeError, TypeError) as error:
            if device == "cpu" or isinstance(error, torch.OutOfMemoryError):
                raise
        return made_on("cpu", signed, factor)

    leaves, nesting = values(SIGNED in kinds, factor)
    kept = [
        at
        for at, x in enumerate(leaves)
        if isinstance(x, Tensor) and (not is_float(x) or only not in ("", str(at)))
    ]
    if kept and kinds != GIVEN:  # Labels, indices and masks may have been made from floats.
        given, _ = values(False, 1)
        leaves = [given[at] if at in kept else x for at, x in enumerate(leaves)]
    leaves = [x.detach().to(device) if isinstance(x, Tensor) else x for x in leaves]
    return list(tree_unflatten(leaves, nesting))
