"""The inputs and cases of an op that works on each row alone."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import unknown
from speedtrap.core.op import Reference
from speedtrap.library.op import LibraryOp
from speedtrap.library.operator import Result
from speedtrap.ops.inputs import ARRANGEMENTS, Draw, arrange, spread

_WHOLE_ELEMENTS = 1 << 25
_SIZES = [
    *[(0, 16), (16, 0), (1, 1), (67, 1), (5, 2), (131, 7), (70, 32), (33, 100), (37, 256)],
    *[(9, 768), (5, 1031), (8, 4096), (3, 4104), (3, 12289), (2, 32768), (3, 50257), (2, 131072)],
]
_GPU_SIZES = [(70001, 24), (4100, 1000), (1100, 4096), (300, 20001), (150, 65544), (2, 1_100_003)]


Sample = Callable[[Tensor], Tensor]


def some_rows(case: Case, device: torch.device) -> Sample | None:
    """Picks whole rows, the first and last among them, where all would take too long."""
    rows, cols = case.sizes("rows", "cols")
    if rows * cols <= _WHOLE_ELEMENTS or rows <= 8:
        return None
    picked = spread(rows, max(4, _WHOLE_ELEMENTS // 4 // cols), device)
    return lambda whole: whole.reshape(rows, -1)[picked]


def row_reference(value: Tensor, sample: Sample | None) -> Reference:
    """Each row is its own scale, so that a large one hides no error in another."""
    scale = value.nan_to_num(0.0, 0.0, 0.0).square_().mean(-1, keepdim=True).sqrt_()
    return Reference(value, scale, reduction=value.shape[-1], sample=sample)


class RowOp(LibraryOp[Result]):
    dims = ("rows", "cols")
    batch_invariant_on = ("cpu", "cuda")
    layouts = (*ARRANGEMENTS, "batched")
    suites = Path(__file__).with_name("suites.csv")
    distributions: tuple[str, ...] = ("normal", "uniform", "large", "spike", "flat", "non-finite")

    def values(self, case: Case, draw: Draw) -> Tensor:
        shape = rows, cols = case.sizes(*self.dims)
        if case.distribution == "uniform":
            return draw.uniform(shape)
        x = draw.normal(shape, 300 if case.distribution == "large" else 1)
        if case.distribution == "spike" and cols:  # One element rules a row; in one it is the last.
            places = draw.indices((rows, 1), 0, cols)
            places[:1] = cols - 1
            x.scatter_(1, places, 100)
        if case.distribution == "flat":  # Rows of zeros, and constant rows.
            x[::3], x[1::3] = 0, 0.5
        if case.distribution == "non-finite" and cols:
            for row, value in enumerate((math.nan, math.inf, -math.inf)):
                x[row::7, (row + 1) * cols // 3 - 1] = value
            x[3::7], x[4::7] = -math.inf, 0
        return x

    def make_rows(self, case: Case, draw: Draw) -> Tensor:
        if case.distribution not in self.distributions:
            raise unknown("distribution", case.distribution, self.distributions)
        x = self.values(case, draw)
        if case.layout != "batched":
            return arrange(x, case.layout)
        outer = math.gcd(len(x), 6)  # Three dimensions, of which the first two do not merge.
        return x.view(len(x) // outer, outer, x.shape[1]).transpose(0, 1)

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [self.case(sizes, dtype) for sizes in _SIZES]
        for sizes in ((14, 40), (12, 1003), (7, 40000)):
            cases += [self.case(sizes, dtype, distribution=it) for it in self.distributions[1:]]
            cases += [self.case(sizes, dtype, layout=it) for it in self.layouts[1:]]
        return cases + [self.case(sizes, dtype) for sizes in _GPU_SIZES if device == "cuda"]

    def huge_cases(self, dtype: str) -> list[Case]:
        return [self.case((32769, 65536), dtype)]

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="spike")]

    def neighbours(self, case: Case) -> list[Case]:
        shapes = ({dim: max(1, it + step) for dim, it in case.shape.items()} for step in (-1, 8))
        others = (case.but(distribution=it) for it in self.distributions if it != case.distribution)
        return [case, *others, *(case.but(shape=shape) for shape in shapes)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case((16384 if device == "cuda" else 2048, 4096), dtype)]

    def flops(self, case: Case) -> int:
        return 4 * math.prod(case.shape.values())

    def bytes(self, case: Case) -> int:
        return 2 * math.prod(case.shape.values()) * ITEM_SIZE[case.dtype]
