"""rope(q, k, cos, sin): `batch` sequences of `length` positions, with `heads` heads of q and
`key_heads` of k, each of `size` elements."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Inputs, Reference
from speedtrap.library import autocast
from speedtrap.library.op import LibraryOp
from speedtrap.library.operator import Operator
from speedtrap.ops.inputs import Draw, arrange, spread
from speedtrap.ops.rope.rotation import Rotation, rotate_half
from speedtrap.ops.rope.training import BACKWARD

_DISTRIBUTIONS = ("normal", "integers", "non-finite")
_WHOLE_ELEMENTS = 1 << 25
_SIZES = [
    *[(0, 2, 1, 3, 8), (2, 2, 1, 0, 8), (2, 3, 0, 5, 16), (1, 1, 1, 1, 2), (3, 5, 2, 7, 6)],
    *[
        (2, 4, 4, 33, 64),
        (1, 32, 8, 1, 128),
        (2, 9, 3, 130, 80),
        (2, 2, 1, 9, 256),
        (1, 1, 2, 3, 9000),
    ],
]


def rope(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, *, kernel: str | None = None
) -> tuple[Tensor, Tensor]:
    """Rotates q and k, which are (batch, heads, length, size), as transformers' Llama does.

    With a and b the halves of a row x, it becomes `x * cos + cat(-b, a) * sin`, rounded once. cos
    and sin are (length, size), or (batch, length, size), where the batch may be 1. The results lie
    in memory as q and k do.
    """
    return OP.call(kernel, q, k, cos, sin)


class Rope(Rotation, LibraryOp[tuple[Tensor, Tensor]]):
    autocast = autocast.widest
    dims = ("batch", "heads", "key_heads", "length", "size")
    layouts = ("projected", "dense", "padded", "offset", "stepped")
    backward_work = 1.0

    def check_more(self, *inputs: Any) -> None:
        q, _, cos, _ = inputs
        if q.shape[-1] % 2:
            raise UsageError(f"q must have an even head size, but has shape {[*q.shape]}")
        if cos.dim() > 3 or (cos.dim() == 3 and cos.shape[0] not in (1, q.shape[0])):
            wanted = f"(length, size), with or without a batch of 1 or {q.shape[0]} before them"
            raise UsageError(f"cos must be {wanted}, but has shape {[*cos.shape]}")

    def saved(self, output: object, *inputs: Any) -> Sequence[Any]:
        q, k, cos, sin = inputs
        return (cos, sin, q, k) if cos.requires_grad or sin.requires_grad else (cos, sin)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        of_q, of_k, cos, sin, *rotated = values

        def of_table(q: Tensor, k: Tensor) -> Tensor:
            terms: Tensor = (of_q.float() * q).sum(1) + (of_k.float() * k).sum(1)
            return terms.sum_to_size(cos.shape).to(cos.dtype)

        return [
            *BACKWARD.run(of_q, of_k, cos, sin),
            of_table(*rotated) if wanted[2] else None,
            of_table(*map(rotate_half, rotated)) if wanted[3] else None,
        ]

    def own_steps(self) -> list[Operator[Any]]:
        return [BACKWARD]

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        """The layout `projected` is that of a model: q and k are columns of one product's result.
        The tables' halves differ, which a kernel must not assume away."""
        if case.distribution not in _DISTRIBUTIONS:
            raise unknown("distribution", case.distribution, _DISTRIBUTIONS)
        draw = Draw(seed, device, case.dtype)
        batch, heads, key_heads, length, size = case.sizes(*self.dims)

        def values(*shape: int) -> Tensor:
            return (
                draw.integers(shape, 8) if case.distribution == "integers" else draw.normal(shape)
            )

        both = values(batch, length, heads + key_heads, size)
        if case.distribution == "non-finite":
            both = draw.sprinkle(both, (math.nan, math.inf, -math.inf), 50)
        q, k = both.transpose(1, 2).split([heads, key_heads], 1)
        tables = [values(batch if case.layout == "dense" else 1, length, size) for _ in range(2)]
        if case.layout == "projected":
            return q, k, *tables
        return tuple(arrange(x.contiguous(), case.layout) for x in (q, k, *tables))

    def takes(self, case: Case, device: str) -> bool:
        return case.shape["size"] % 2 == 0

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        whole = inputs[0].numel() <= _WHOLE_ELEMENTS
        positions = slice(None) if whole else spread(case.shape["length"], 64, inputs[0].device)

        def sample(x: Tensor) -> Tensor:
            return x[..., positions, :]

        exact = 0 if case.distribution == "integers" else None
        values = self.eager(*(sample(x).double() for x in inputs))
        return [Reference(it, ulps=exact, sample=None if whole else sample) for it in values]

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [self.case(sizes, dtype) for sizes in _SIZES]
        for sizes in ((2, 3, 2, 5, 32), (2, 3, 2, 5, 10)):
            cases += [self.case(sizes, dtype, distribution=it) for it in _DISTRIBUTIONS[1:]]
            cases += [self.case(sizes, dtype, layout=it) for it in self.layouts[1:]]
        return cases + [self.case((3, 32, 8, 1100, 128), dtype)] * (device == "cuda")

    def huge_cases(self, dtype: str) -> list[Case]:
        return [self.case((2, 65, 1, 131072, 128), dtype)]

    def probes(self, case: Case) -> list[Case]:
        return [case, case.but(distribution="integers")]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case((4, 32, 8, 4096 if device == "cuda" else 256, 128), dtype)]

    def flops(self, case: Case) -> int:
        batch, heads, key_heads, length, size = case.sizes(*self.dims)
        return 3 * batch * (heads + key_heads) * length * size

    def bytes(self, case: Case) -> int:
        tables = 2 * case.shape["length"] * case.shape["size"]
        return (2 * self.flops(case) // 3 + tables) * ITEM_SIZE[case.dtype]


OP = Rope(rope)
