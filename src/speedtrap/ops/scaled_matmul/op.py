"""scaled_matmul(a, b, scale_a, scale_b, out_dtype): fp8 a is m x k, and fp8 b is k x n.

A case's option `scales` is `tensor` (the default) or `row`, and `out` names the result's dtype.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FLOATS, ITEM_SIZE, parse_dtype, torch_dtype
from speedtrap.core.errors import unknown
from speedtrap.core.op import Inputs, Op, Reference
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.matmul.operands import LAYOUTS
from speedtrap.ops.matmul.reference import product_reference

_SCALES = ("tensor", "row")
_DISTRIBUTIONS = ("normal", "integers")


def _scaled(sums: Tensor, scale_a: Tensor, scale_b: Tensor) -> Tensor:
    return sums * scale_a.reshape(-1, 1) * scale_b.reshape(1, -1)


def _padded(x: Tensor) -> Tensor:
    rows, cols = x.shape
    padded = x.new_zeros(rows + -rows % 16, cols + -cols % 16)
    padded[:rows, :cols] = x
    return padded


def _has_fp8_units(x: Tensor) -> bool:
    return x.is_cuda and x.numel() > 0 and torch.cuda.get_device_capability(x.device) >= (8, 9)


def _out(case: Case) -> str:
    if (dtype := parse_dtype(str(case.options.get("out", "bf16")))) not in FLOATS:
        raise unknown("dtype for out", dtype, FLOATS)
    return dtype


class ScaledMatmul(Op):
    name = "scaled_matmul"
    dims = ("m", "n", "k")
    dtypes = ("fp8",)
    layouts = ("nt", "nn", "tn", "padded", "offset")
    options = ("scales", "out")
    source = Path(__file__)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        m, n, k = case.sizes(*self.dims)
        draw, wide = Draw(seed, device, "fp8"), Draw(seed + 1, device, "fp32")
        if (scales := case.options.get("scales", "tensor")) not in _SCALES:
            raise unknown("kind of scales", scales, _SCALES)
        if case.distribution not in _DISTRIBUTIONS:
            raise unknown("distribution", case.distribution, _DISTRIBUTIONS)
        shapes = ((m, 1), (1, n)) if scales == "row" else ((), ())
        if case.distribution == "integers":
            a, b = draw.integers((m, k), 2), draw.integers((k, n), 2)
            factors = [wide.integers(shape, 2).exp2() for shape in shapes]
        else:
            a, b, size = draw.normal((m, k), 32), draw.normal((k, n), 32), max(k, 1) ** -0.25 / 32
            factors = [wide.uniform(shape, size / 2, size * 3 / 2) for shape in shapes]
        a, b = map(arrange, (a, b), LAYOUTS[case.layout])
        return a, b, *factors, torch_dtype(_out(case))

    def eager(self, *inputs: Any) -> Tensor:
        a, b, scale_a, scale_b, out_dtype = inputs
        (m, k), n = a.shape, b.shape[1]
        by_row = max(scale_a.numel(), scale_b.numel()) > 1
        tidy = n and (n | k) % 16 == 0 and a.stride() == (k, 1) and b.stride() == (1, k)
        if not (tidy and _has_fp8_units(a)) or (by_row and out_dtype != torch.bfloat16):
            return _scaled(a.float() @ b.float(), scale_a, scale_b).to(out_dtype)
        if by_row:
            scale_a = scale_a.reshape(-1, 1).expand(m, 1).contiguous()
            scale_b = scale_b.reshape(1, -1).expand(1, n).contiguous()
        return torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=out_dtype, use_fast_accum=False)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        a, b, scale_a, scale_b, _ = inputs
        a, b = a.double() * scale_a.reshape(-1, 1), b.double() * scale_b.reshape(1, -1)
        return [product_reference(a, b, 0 if case.distribution == "integers" else None)]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        """fp8 tensor cores keep 14 bits as they add, so PyTorch must use them on every shape."""
        a, b, scale_a, scale_b, out_dtype = inputs
        if not (_has_fp8_units(a) and b.numel()):
            return self.eager(*inputs)
        one = scale_a.new_ones(())
        sums = torch._scaled_mm(_padded(a), _padded(b.mT).mT, one, one, out_dtype=torch.float32)
        return _scaled(sums[: len(a), : b.shape[1]], scale_a, scale_b).to(out_dtype)

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        sizes = [(0, 16, 16), (16, 16, 0), (1, 1, 1), (16, 272, 512), (67, 45, 83), (256, 256, 256)]
        sizes += [(200, 328, 144), (40, 24, 4112), (1024, 1024, 1024)]
        sizes += [(2568, 3080, 272), (2568, 3081, 272)] * (device == "cuda")
        cases = [self.case(it, dtype, options={"scales": s}) for it in sizes for s in _SCALES]
        cases += [self.case((72, 136, 208), dtype, layout=layout) for layout in self.layouts]
        for shape in ((24, 128, 64), (512, 1024, 256)):
            cases += [self.case(shape, dtype, options={"out": out}) for out in ("fp16", "fp32")]
            cases += self.probes(self.case(shape, dtype, options={"scales": "row"}))
        return cases

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="integers")]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [
            self.case([size] * 3, dtype) for size in ((4096, 8192) if device == "cuda" else (256,))
        ]

    def flops(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return 2 * m * n * k

    def bytes(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return m * k + k * n + m * n * ITEM_SIZE[_out(case)]


OP = ScaledMatmul()
