"""scaled_matmul(a, b, scale_a, scale_b, out_dtype): fp8 a is m x k, and fp8 b is k x n.

A case's option `scales` is `tensor` (the default) or `row`, and `out` names the result's dtype.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import FLOATS, ITEM_SIZE, parse_dtype, torch_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.arguments import FLOAT_DTYPES
from speedtrap.library.op import LibraryOp
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.matmul.op import matmul
from speedtrap.ops.matmul.operands import LAYOUTS
from speedtrap.ops.matmul.reference import product_reference
from speedtrap.torch_internals import scaled_mm

_SCALES = ("tensor", "row")
_DISTRIBUTIONS = ("normal", "integers")


def scaled_matmul(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    *,
    out_dtype: torch.dtype = torch.bfloat16,
    kernel: str | None = None,
) -> Tensor:
    """`(a @ b) * scale_a * scale_b` for float8_e4m3fn matrices and float32 scales.

    `scale_a` holds one value or one for each row of a; `scale_b`, one or one for each column of b.
    """
    return OP.call(kernel, a, b, scale_a, scale_b, out_dtype)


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


class ScaledMatmul(LibraryOp[Tensor]):
    dims = ("m", "n", "k")
    dtypes = ("fp8",)
    layouts = ("nt", "nn", "tn", "padded", "offset")
    options = ("scales", "out")
    batch_invariant_on = ("cpu", "cuda")

    def check_more(self, *inputs: Any) -> None:
        a, b, scale_a, scale_b, out_dtype = inputs
        m, n = a.shape[0], b.shape[1]
        for name, scale, shape in (("scale_a", scale_a, (m, 1)), ("scale_b", scale_b, (1, n))):
            if scale.numel() != 1 and scale.shape not in (shape, (shape[0] * shape[1],)):
                raise UsageError(
                    f"{name} must hold one value or have shape {[*shape]}, but has {[*scale.shape]}"
                )
        if out_dtype not in FLOAT_DTYPES:
            raise UsageError(f"out_dtype is {out_dtype}; use float32, float16 or bfloat16")

    def result_dtype(self, *inputs: Any) -> torch.dtype:
        out_dtype: torch.dtype = inputs[4]
        return out_dtype

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, a, b, scale_a, scale_b, _ = values
        rows, cols, grad = scale_a.reshape(-1, 1), scale_b.reshape(1, -1), grad.float()
        found: list[Tensor | None] = [None] * 4
        if wanted[0] or wanted[1]:  # bf16 holds every fp8 value, and autograd rounds these to fp8.
            of_sums = (grad * rows * cols).bfloat16()
            found[0] = matmul(of_sums, b.bfloat16().mT).to(a.dtype) if wanted[0] else None
            found[1] = matmul(a.bfloat16().mT, of_sums).to(b.dtype) if wanted[1] else None
        if wanted[2] or wanted[3]:
            one = grad.new_ones(())
            weighted = grad * scaled_matmul(a, b, one, one, out_dtype=torch.float32)
            found[2] = (weighted * cols).sum_to_size(rows.shape).reshape(scale_a.shape)
            found[3] = (weighted * rows).sum_to_size(cols.shape).reshape(scale_b.shape)
        return found

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return int(output.numel() * inputs[0].shape[1])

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
        return scaled_mm(a, b, scale_a, scale_b, out_dtype=out_dtype, use_fast_accum=False)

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
        sums = scaled_mm(_padded(a), _padded(b.mT).mT, one, one, out_dtype=torch.float32)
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


OP = ScaledMatmul(scaled_matmul)
