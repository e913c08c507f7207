"""The operands that matmul kernels are judged and timed on."""

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.errors import unknown
from speedtrap.ops.inputs import Draw, arrange

LAYOUTS = {
    "nn": ("dense", "dense"),
    "nt": ("dense", "transposed"),  # As in torch.nn.Linear.
    "tn": ("transposed", "dense"),
    "tt": ("transposed", "transposed"),
    "padded": ("padded", "padded"),
    "offset": ("offset", "offset"),
    "stepped": ("stepped", "stepped"),
    "broadcast": ("broadcast", "dense"),
}

EXACT_ULPS = {"zeros": 0, "integers": 0, "identity": 4, "one-per-row": 4}
"""Distributions whose product is exact. 4 ulps admit honest sums of split fp32 operands."""

DISTRIBUTIONS = ("normal", "uniform", "large", "small", "non-finite", *EXACT_ULPS)


def _values(case: Case, draw: Draw) -> tuple[Tensor, Tensor]:
    m, n, k = case.sizes("m", "n", "k")
    batch = [case.options["batch"]] if "batch" in case.options else []
    a_shape, b_shape = (*batch, m, k), (*batch, k, n)
    scale = max(k, 1) ** -0.25  # Gives the product unit variance.
    kind = case.distribution
    if kind not in DISTRIBUTIONS:
        raise unknown("distribution", kind, DISTRIBUTIONS)
    if kind == "uniform":
        return draw.uniform(a_shape, 0, scale), draw.uniform(b_shape, 0, scale)
    if kind == "integers":
        return draw.integers(a_shape, 2), draw.integers(b_shape, 2)
    if kind in ("large", "small"):
        factor = 2.0 ** (5 if case.dtype in ("fp16", "fp8") else 30)
        scale *= factor if kind == "large" else 1 / factor
    a, b = draw.normal(a_shape, scale), draw.normal(b_shape, scale)
    if kind == "zeros":
        a.zero_()
    elif kind == "identity":
        a.zero_().diagonal(dim1=-2, dim2=-1).fill_(1)
    elif kind == "one-per-row" and k:
        kept = draw.indices((*batch, m, 1), 0, k)
        a = torch.zeros_like(a).scatter_(-1, kept, a.gather(-1, kept))
        b = draw.integers(b_shape, 1)
    elif kind == "non-finite" and m and n and k:
        a[..., 0, k // 2], a[..., m // 2, 0], b[..., k - 1, n - 1] = (
            torch.inf,
            torch.nan,
            -torch.inf,
        )
    return a, b


def make_operands(case: Case, draw: Draw) -> tuple[Tensor, Tensor]:
    (a, b), (a_layout, b_layout) = _values(case, draw), LAYOUTS[case.layout]
    return arrange(a, a_layout), arrange(b, b_layout)
