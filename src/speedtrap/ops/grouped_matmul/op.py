"""grouped_matmul(x, weights, ends): m rows in all, in `groups` groups, each with a k x n weight.

The option `sizes` deals the rows out: `uneven` as a router does, `even`, `sparse` with most groups
empty, `short`, where the groups stop before the last row, or `padded`: uneven, in multiples of 128.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import unknown
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.arguments import needs_grad
from speedtrap.library.op import LibraryOp
from speedtrap.library.operator import Operator
from speedtrap.ops.grouped_matmul.declare import grouped_kernels
from speedtrap.ops.grouped_matmul.fused import FUSED, grouped_matmul_fused
from speedtrap.ops.grouped_matmul.product import GroupedProduct, group_sizes
from speedtrap.ops.grouped_matmul.routing import steps
from speedtrap.ops.grouped_matmul.training import WEIGHT_GRADIENT, grouped_matmul_weight_gradient
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.matmul.operands import LAYOUTS
from speedtrap.ops.matmul.reference import product_in

_DEALS = ("uneven", "even", "sparse", "short", "padded")
_DISTRIBUTIONS = ("normal", "integers", "non-finite")
_SIZES = [
    *[(0, 8, 8, 2), (5, 0, 8, 2), (5, 8, 0, 2), (5, 8, 8, 0), (1, 1, 1, 1), (37, 45, 83, 3)],
    *[(8, 136, 200, 128), (700, 328, 136, 5), (300, 64, 64, 1024), (4500, 264, 72, 2)],
]


def grouped_matmul(
    x: Tensor,
    weights: Tensor,
    ends: Tensor,
    *,
    kernel: str | None = None,
    rows: Tensor | None = None,
    gate: str | None = None,
) -> Tensor:
    """Multiplies the rows of x from `ends[g - 1]` up to `ends[g]` by `weights[g]`, for each g.

    x is (m, k) and weights (groups, k, n), as for `torch._grouped_mm`. `ends` is read on the
    device. Groups may be empty, and rows after the last one give zeros.

    With `rows`, it multiplies `x[rows]`. With `gate`, "silu" or "gelu_tanh", the result is that
    activation of the product's left half, times its right half.
    """
    if rows is None and gate is None:
        return OP.call(kernel, x, weights, ends)
    if kernel is None and not needs_grad(x, weights):
        return grouped_matmul_fused(x, weights, ends, rows, gate)
    FUSED.validate(FUSED.caller.after_autocast((x, weights, ends, rows, gate)))
    return FUSED.eager(x, weights, ends, rows, gate, kernel=kernel)


def _ends(case: Case) -> Tensor:
    """The same for every seed, so that the work is known."""
    (rows, groups), deal = case.sizes("m", "groups"), case.options.get("sizes", _DEALS[0])
    if deal not in _DEALS:
        raise unknown("sizes", str(deal), _DEALS)
    generator = torch.Generator().manual_seed(groups)
    shares = torch.randn(groups, generator=generator, device="cpu", dtype=torch.float64)
    shares = (shares * {"even": 0, "sparse": 8}.get(deal, 0.7)).softmax(0).cumsum(0)
    if deal == "padded":
        return (shares * (rows // 128)).round().int() * 128
    return (shares * (rows * 2 // 3 if deal == "short" else rows)).round().int()


class GroupedMatmul(GroupedProduct, LibraryOp[Tensor]):
    dims = ("m", "n", "k", "groups")
    layouts = ("nt", "nn", "tn", "padded", "offset", "stepped")
    options = ("sizes",)
    batch_invariant_on = ("cpu", "cuda")
    suites = Path(__file__).with_name("suites.csv")

    def eager(self, *inputs: Any) -> Tensor:
        return self._each_group(torch.matmul, *inputs)

    def _each_group(self, multiply: Any, x: Tensor, weights: Tensor, ends: Tensor) -> Tensor:
        *groups, rest = x.split(group_sizes(ends, len(x)))
        tail = multiply(rest[:, :0], weights.new_zeros(0, weights.shape[-1]))
        return torch.cat([*map(multiply, groups, weights), tail])

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        grad, x, weights, ends = values
        of_weights = None
        if wanted[1] and weights.stride(-1) == 1:
            of_weights = grouped_matmul_weight_gradient(x, grad, ends)
        elif wanted[1]:  # In the order in which the weights lie, which autograd would copy it to.
            of_weights = grouped_matmul_weight_gradient(grad, x, ends).mT
        return [grouped_matmul(grad, weights.mT, ends) if wanted[0] else None, of_weights]

    def own_steps(self) -> list[Operator[Any]]:
        return [FUSED, WEIGHT_GRADIENT, steps.DISPATCH, steps.COMBINE, steps.COMBINE_BACKWARD]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        count: int = output.numel() * inputs[0].shape[1]
        return count

    def own_kernels(self) -> list[Kernel]:
        return grouped_kernels(self)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        if case.distribution not in _DISTRIBUTIONS:
            raise unknown("distribution", case.distribution, _DISTRIBUTIONS)
        draw, (m, n, k, groups) = Draw(seed, device, case.dtype), case.sizes(*self.dims)
        x, weights = (
            draw.integers(it, 2)
            if case.distribution == "integers"
            else draw.normal(it, max(k, 1) ** -0.25)
            for it in ((m, k), (groups, k, n))
        )
        if case.distribution == "non-finite":  # None of it may reach another group.
            x[m // 2 : m // 2 + 1, :1], weights[-1:, :1, :1] = torch.nan, torch.inf
        return *map(arrange, (x, weights), LAYOUTS[case.layout]), _ends(case).to(device)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        value = self._each_group(lambda a, b: a.double() @ b.double(), *inputs)
        exact = 0 if case.distribution == "integers" else None
        return [Reference(value, reduction=case.shape["k"], ulps=exact)]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        return self._each_group(lambda a, b: product_in(precision, a, b), *inputs)

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [self.case(sizes, dtype) for sizes in _SIZES]
        for sizes in ((40, 72, 136, 6), (520, 72, 136, 6)):
            cases += [self.case(sizes, dtype, options={"sizes": it}) for it in _DEALS[1:]]
            cases += [self.case(sizes, dtype, distribution=it) for it in _DISTRIBUTIONS[1:]]
            cases += [self.case(sizes, dtype, layout=it) for it in self.layouts[1:]]
        if device == "cuda":  # More tiles than the card has multiprocessors, of each size.
            cases += [self.case((rows, 1544, 520, 24), dtype) for rows in (200, 5000)]
        return cases

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="integers")]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [
            self.case((32768, 1536, 2048, 128) if device == "cuda" else (512, 256, 256, 8), dtype)
        ]

    def flops(self, case: Case) -> int:
        rows = sum(group_sizes(_ends(case), case.shape["m"])[:-1])
        return 2 * rows * case.shape["n"] * case.shape["k"]

    def bytes(self, case: Case) -> int:
        """An empty group's weights need not be read."""
        m, n, k, _ = case.sizes(*self.dims)
        sizes = group_sizes(_ends(case), m)[:-1]
        return (sum(sizes) * k + sum(map(bool, sizes)) * k * n + m * n) * ITEM_SIZE[case.dtype]


OP = GroupedMatmul(grouped_matmul)
