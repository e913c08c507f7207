"""matmul(a, b): a is m x k and b is k x n."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Inputs, Reference
from speedtrap.library import autocast
from speedtrap.library.arguments import as_rows
from speedtrap.library.op import LibraryOp
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.inputs import Draw
from speedtrap.ops.matmul.layouts import Needs, prepare_product, product_fields
from speedtrap.ops.matmul.operands import DISTRIBUTIONS, EXACT_ULPS, LAYOUTS, make_operands
from speedtrap.ops.matmul.reference import product_in, product_reference
from speedtrap.toolchains.native import Binary

_EMPTY = [(0, 16, 16), (16, 0, 16), (16, 16, 0)]
_RAGGED = [
    *[(1, 1, 1), (1, 136, 72), (72, 1, 136), (17, 33, 65), (130, 70, 1), (127, 129, 131)],
    *[(200, 328, 136), (513, 257, 300), (40, 24, 4104)],
]


def matmul(a: Tensor, b: Tensor, *, out: Tensor | None = None, kernel: str | None = None) -> Tensor:
    """`a @ b` for matrices or batches of them, with any strides, on the current stream.

    `kernel` is a name from `speedtrap list matmul`; without it the best one here is chosen.
    As in PyTorch, a call with `out` is neither differentiated nor autocast.
    """
    return OP.call(kernel, a, b) if out is None else OP.caller.call_into(kernel, out, a, b)


class Matmul(LibraryOp[Tensor]):
    autocast = autocast.narrow
    dims = ("m", "n", "k")
    layouts = tuple(LAYOUTS)
    options = ("batch",)
    batch_invariant_on = ("cpu", "cuda")
    suites = Path(__file__).with_name("suites.csv")

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, a, b = values
        of_a = matmul(grad, b.mT).sum_to_size(a.shape) if wanted[0] else None
        if not wanted[1]:
            return [of_a]
        if b.dim() == 2:  # One long product, not a sum of rounded ones.
            return [of_a, matmul(as_rows(a).mT, as_rows(grad))]
        return [of_a, matmul(a.mT, grad).sum_to_size(b.shape)]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return int(output.numel() * inputs[0].shape[-1])

    def run(
        self, binary: Binary, steps: Steps, a: TensorSpec, b: TensorSpec, c: TensorSpec
    ) -> None:
        """Records one call of a binary that can take these operands as they are."""
        steps.run(binary, self.args, **product_fields(a, b, c))

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        prepare_product(self, partial(self.run, binary), Needs(), steps, *operands)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        batch = fields.get("options", {}).get("batch", 0)
        if type(batch) is not int or batch < 0:
            raise UsageError(f"batch must be a whole number, zero or more, not {batch!r}")
        return super().case(sizes, dtype, **fields)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        return make_operands(case, Draw(seed, device, case.dtype))

    def eager(self, *inputs: Any, out: Tensor | None = None) -> Tensor:
        return torch.matmul(*inputs, out=out)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        a, b = inputs
        return [product_reference(a, b, EXACT_ULPS.get(case.distribution))]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        return product_in(precision, *inputs)

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [self.case((64, 64, 64), dtype, distribution=kind) for kind in DISTRIBUTIONS]
        cases += [self.case(sizes, dtype) for sizes in _EMPTY + _RAGGED]
        for sizes in ((72, 136, 200), (67, 45, 83)):
            cases += [self.case(sizes, dtype, layout=layout) for layout in LAYOUTS]
        for size in (128, 256, 1024):
            kinds = ("normal", "identity", "zeros", "integers")
            cases += [self.case([size] * 3, dtype, distribution=kind) for kind in kinds]
        if device == "cuda":  # More tiles than the card has multiprocessors.
            cases += [self.case((2568, 3080, 200), dtype, layout=it) for it in ("nn", "nt")]
        return cases

    def huge_cases(self, dtype: str) -> list[Case]:
        return [self.case(sizes, dtype) for sizes in ((32776, 8, 65536), (8, 32776, 65536))]

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="integers"), case.but(distribution="one-per-row")]

    def neighbours(self, case: Case) -> list[Case]:
        cases = [*self.probes(case), case.but(layout="nt" if case.layout == "nn" else "nn")]
        for step in (-1, 8):
            cases.append(case.but(shape={d: max(1, s + step) for d, s in case.shape.items()}))
        return cases

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        sizes = (1024, 2048, 4096) if device == "cuda" else (256, 512, 1024)
        return [self.case([size] * 3, dtype) for size in sizes]

    def flops(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return 2 * m * n * k * int(case.options.get("batch", 1))

    def bytes(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return (m * k + k * n + m * n) * ITEM_SIZE[case.dtype] * int(case.options.get("batch", 1))


OP = Matmul(matmul)
