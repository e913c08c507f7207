"""The baselines that every op gets: its PyTorch form, run eagerly and under torch.compile."""

from __future__ import annotations

import types
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from speedtrap.core.kernel import Kernel, Program
from speedtrap.core.op import Op

if TYPE_CHECKING:
    from speedtrap.library.operator import Operator

EAGER = "torch"
MAX_AUTOTUNE = "torch_compile_max_autotune"


def _signature(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    return repr(value) if isinstance(value, int | float | str | None) else type(value)


def compile_each_shape(function: Callable[..., Any], mode: str) -> Callable[..., Any]:
    """torch.compile, specialised anew for every shape, without limit.

    Dynamo keeps eight specialisations of a code object and then runs it eagerly, so each shape
    gets a code object of its own. Resetting Dynamo would discard the user's compiled code too.
    """
    compiled: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def forward(*inputs: Any) -> Any:
        return function(*inputs)

    def call(*inputs: Any, out: torch.Tensor | None = None) -> Any:
        key = tuple(map(_signature, inputs))
        if key not in compiled:
            code = forward.__code__.replace(co_name=f"forward_{len(compiled)}")
            fresh = types.FunctionType(code, globals(), closure=forward.__closure__)
            compiled[key] = torch.compile(fresh, dynamic=False, mode=mode)
        result = compiled[key](*inputs)
        return result if out is None else out.copy_(result)

    return call


class TorchProgram(Program):
    """PyTorch code that `source` defines."""

    def __init__(self, load: Callable[[], Callable[..., Any]], source: Path) -> None:
        self._load, self._source = load, source

    def load(self) -> Callable[..., Any]:
        return self._load()

    def sources(self) -> list[Path]:
        return [self._source]


def _baseline(op: Op, mode: str | None) -> Callable[..., Any]:
    return op.baseline(lambda plain: compile_each_shape(plain, mode) if mode else plain)


def last_resort_of(op: Operator[Any]) -> Kernel:
    program = TorchProgram(lambda: op.eager, op.source)
    return Kernel(op.name, EAGER, "pytorch", "PyTorch", program, ("cpu", "cuda"), baseline=True)


def baselines_of(op: Op) -> list[Kernel]:
    rows = [
        (EAGER, None, 2, "PyTorch, eager; its products are cuBLAS's on a GPU"),
        ("torch_compile", "default", 1, "torch.compile, specialised for each shape"),
        # CUDA graphs would copy the inputs on every call, which only slows the baseline down.
        (MAX_AUTOTUNE, "max-autotune-no-cudagraphs", 0, "torch.compile with max-autotune"),
    ]
    return [
        Kernel(
            op=op.name,
            name=name,
            language="pytorch",
            description=description,
            program=TorchProgram(partial(_baseline, op, mode), op.sources()[0]),
            devices=("cpu", "cuda"),
            dtypes=op.dtypes,
            baseline=True,
            rank=rank,
            author="PyTorch",
        )
        for name, mode, rank, description in rows
    ]
