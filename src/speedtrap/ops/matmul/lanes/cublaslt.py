"""The two cuBLASLt baselines: the ceiling, and the lane that checks it."""

import statistics
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import torch
from torch import Tensor

from speedtrap.core.errors import LaunchError, Unavailable, Unsupported
from speedtrap.core.kernel import Program
from speedtrap.ops.matmul.lanes import cublaslt_api as api
from speedtrap.ops.matmul.launch import COL, ROW, Needs, as_matmul

_NEEDS = Needs(a=(ROW, COL), b=(ROW, COL), align=api.ALIGN, align_c=api.ALIGN)
_ROUNDS = 5
_CHECKED_ROWS = 64


class _Plan:
    """The first call that may wait for the GPU times the candidates; later ones use the winner."""

    def __init__(self, device: int, *layouts: api.Layout) -> None:
        self._product = api.Product(device, *layouts)
        self._candidates = self._product.candidates()

    def _time(self, candidate: api.Candidate, *operands: Tensor) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._product.run(candidate, *operands)  # Keeps the GPU busy while the next is queued.
        start.record()
        self._product.run(candidate, *operands)
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    def run(self, *operands: Tensor) -> None:
        if len(self._candidates) > 1 and not torch.cuda.is_current_stream_capturing():
            rounds = [[self._time(c, *operands) for c in self._candidates] for _ in range(_ROUNDS)]
            times = [statistics.median(column) for column in zip(*rounds, strict=True)]
            self._candidates = [self._candidates[times.index(min(times))]]
        self._product.run(self._candidates[0], *operands)


_plan = lru_cache(maxsize=256)(_Plan)


def _run(a: Tensor, b: Tensor, c: Tensor) -> None:
    if c.dtype != torch.bfloat16:
        raise Unsupported(f"the cuBLASLt lanes take bfloat16, not {c.dtype}")
    _plan(c.get_device(), *((tuple(x.shape), x.stride()) for x in (a, b, c))).run(a, b, c)


def verify(a: Tensor, b: Tensor, c: Tensor) -> None:
    """Raises unless evenly spread rows of c are a @ b, summed in fp32 and rounded to bf16."""
    rows = torch.linspace(0, len(a) - 1, min(len(a), _CHECKED_ROWS), dtype=torch.float64).long()
    a, b, c = a[rows].double(), b.double(), c[rows].double()
    exact, magnitude, limits = a @ b, a.abs() @ b.abs(), torch.finfo(torch.bfloat16)
    allowed = 2**-8 * exact.abs() + 2**-22 * len(b) ** 0.5 * magnitude + len(b) * limits.tiny
    wrong = (magnitude < limits.max) & ~((c - exact).abs() <= allowed)
    if wrong.any():
        row, col = wrong.nonzero()[0].tolist()
        raise LaunchError(
            f"cuBLASLt gave {c[row, col]:.6g} at row {rows[row]}, column {col}, "
            f"where float64 gives {exact[row, col]:.6g}"
        )


def _run_and_verify(a: Tensor, b: Tensor, c: Tensor) -> None:
    _run(a, b, c)
    verify(a, b, c)


class CublasLtProgram(Program):
    def __init__(self, verify: bool) -> None:
        self._run = _run_and_verify if verify else _run

    def load(self) -> Callable[..., Tensor]:
        return as_matmul(self._run, _NEEDS)

    def sources(self) -> list[Path]:
        return [Path(__file__), Path(api.__file__)]

    def missing(self) -> str | None:
        try:
            api.library()
        except Unavailable as error:
            return str(error)
        return None
