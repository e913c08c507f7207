"""All that an op on two broadcast operands need not declare for itself."""

import math
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import unknown
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Inputs, Reference
from speedtrap.library import autocast
from speedtrap.library.native import cpu_kernel, cuda_kernel
from speedtrap.library.op import LibraryOp
from speedtrap.library.steps import Steps
from speedtrap.ops.elementwise.axes import within_axes
from speedtrap.ops.inputs import Draw, arrange, spread
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.nvrtc import CubinFamily

_FLAT = ("dense", "offset", "stepped")
_BROADCAST = ("row", "column", "outer", "scalar", "interleaved")
_DISTRIBUTIONS = ("normal", "uniform", "integers", "wide", "non-finite")
_SIZES = (0, 1, 2, 7, 8, 9, 255, 1024, 4099, 65536 + 8, 1_000_003)
_WHOLE_ELEMENTS = 1 << 25
_MOST_AXES = 8
"""`kMostDims` of args.h."""


def _factor(n: int) -> tuple[int, int]:
    """Rows and columns, as nearly square as n allows."""
    rows = next((it for it in range(math.isqrt(n), 1, -1) if n % it == 0), 1)
    return rows, n // rows


def _shapes(case: Case) -> tuple[tuple[int, ...], tuple[int, ...]]:
    n = case.shape["n"]
    if case.layout in _FLAT:
        return (n,), (n,)
    rows, cols = _factor(n)
    four = (*_factor(rows), *_factor(cols))
    return {
        "row": ((rows, cols), (cols,)),
        "column": ((rows, 1), (rows, cols)),
        "outer": ((rows, 1), (1, cols)),
        "scalar": ((n,), ()),
        "interleaved": (four, (four[1], 1, four[3])),
    }.get(case.layout, ((rows, cols), (rows, cols)))


def _values(draw: Draw, shape: tuple[int, ...], distribution: str) -> Tensor:
    if distribution not in _DISTRIBUTIONS:
        raise unknown("distribution", distribution, _DISTRIBUTIONS)
    if distribution == "uniform":
        return draw.uniform(shape)
    if distribution == "integers":
        return draw.integers(shape, 8)
    x, info = draw.normal(shape), torch.finfo(draw.dtype)
    if distribution == "wide":  # From subnormal to overflowing.
        top = int(math.log2(info.max))
        return (x.double() * draw.indices(shape, -top - 4, top).double().exp2()).to(x.dtype)
    if distribution == "non-finite":
        return draw.sprinkle(x, [math.nan, math.inf, -math.inf, 0.0, info.max, -info.max], 2)
    return x


class Elementwise(LibraryOp[Tensor]):
    """A subclass gives `eager` and `gradients`, and has its expression in vector.cpp. A case has n
    results; its layout says how a and b lie and broadcast."""

    exact: ClassVar[bool] = False
    """Whether results must be correctly rounded, as those of a single operation are. Such an op is
    also tried on values from subnormal to overflowing."""
    autocast = autocast.widest
    dims = ("n",)
    layouts = (*_FLAT, "transposed", "padded", *_BROADCAST)
    suites = Path(__file__).with_name("suites.csv")

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        out = operands[-1]
        a, b, axes = within_axes(_MOST_AXES, steps, *operands)
        walk = {"count": out.numel(), "dims": len(axes), "axes": [it._asdict() for it in axes]}
        steps.run(binary, self.args, a=a, b=b, out=out, dtype=out.dtype, **walk)

    def own_kernels(self) -> list[Kernel]:
        source = self.source.with_name("vector.cpp")
        on_cpu = "The widest vectors of this CPU, on all of PyTorch's threads"
        on_gpu = "Sixteen bytes a thread; the launch overlaps the kernel before"
        cubins = CubinFamily(source, Path(__file__).with_name("launch.cpp"))
        return [
            cpu_kernel(self, "cpu_vector", source, on_cpu),
            cuda_kernel(self, "cuda_vector", cubins, on_gpu, instructions=("STG.E.128",)),
        ]

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw = Draw(seed, device, case.dtype)
        a, b = (_values(draw, shape, case.distribution) for shape in _shapes(case))
        if case.layout in _BROADCAST:
            return a, b
        if case.layout != "transposed":  # Were both, a kernel could ignore strides and be right.
            a = arrange(a, case.layout)
        return a, arrange(b, case.layout)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        ulps = 0 if self.exact else None
        if case.shape["n"] <= _WHOLE_ELEMENTS:
            return [Reference(self.eager(*(x.double() for x in inputs)), ulps=ulps)]
        operands = torch.broadcast_tensors(*inputs)
        picked = spread(case.shape["n"], 1 << 22, operands[0].device)
        value = self.eager(*(x.take(picked).double() for x in operands))
        return [Reference(value, ulps=ulps, sample=lambda out: out.take(picked))]

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [self.case([n], dtype) for n in _SIZES]
        others = _DISTRIBUTIONS[1:] if self.exact else ("uniform", "integers")
        cases += [self.case([4099], dtype, distribution=it) for it in others]
        for n in (0, 15 * 21, 48 * 64, 390 * 392):
            cases += [self.case([n], dtype, layout=it) for it in self.layouts[1:]]
        if device == "cuda":  # More blocks than the card holds at once.
            cases.append(self.case([(1 << 23) + 5], dtype))
        return cases

    def huge_cases(self, dtype: str) -> list[Case]:
        return [self.case([(1 << 31) + 4099], dtype)]

    def neighbours(self, case: Case) -> list[Case]:
        sizes = (max(1, case.shape["n"] + step) for step in (-1, 9))
        other_values = "non-finite" if self.exact else "uniform"
        others = [case.but(distribution=other_values), case.but(layout="offset")]
        return [case, *others, *(case.but(shape={"n": n}) for n in sizes)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case([1 << 24], dtype)]

    def flops(self, case: Case) -> int:
        return case.shape["n"]

    def bytes(self, case: Case) -> int:
        return (sum(map(math.prod, _shapes(case))) + case.shape["n"]) * ITEM_SIZE[case.dtype]
