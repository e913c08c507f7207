"""What the ops made of a product and an epilogue share: their cases and their sizes."""

from typing import Any

from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.library import autocast
from speedtrap.library.op import LibraryOp
from speedtrap.ops.inputs import Draw, arrange
from speedtrap.ops.matmul.operands import make_operands

LAYOUTS = {
    "nt": ("dense", "dense"),  # As in torch.nn.Linear.
    "nn": ("dense", "transposed"),  # As in GPT-2, which keeps one column an output.
    "tt": ("transposed", "dense"),
    "padded": ("padded", "padded"),
    "offset": ("offset", "offset"),
    "stepped": ("stepped", "stepped"),
}

_SIZES = [
    *[(0, 16, 16), (16, 0, 16), (16, 16, 0), (1, 1, 1), (1, 136, 72), (72, 1, 136), (17, 33, 65)],
    *[
        (3, 1601, 37),
        (130, 70, 1),
        (127, 129, 131),
        (200, 328, 136),
        (40, 24, 4104),
        (256, 512, 256),
    ],
]


def layer_operands(case: Case, draw: Draw, weight_rows: int) -> tuple[Tensor, Tensor]:
    """x, and a weight with one row an output."""
    x, b = make_operands(case.but(shape={**case.shape, "n": weight_rows}, layout="nt"), draw)
    x_layout, weight_layout = LAYOUTS[case.layout]
    return arrange(x, x_layout), arrange(b.mT, weight_layout)


class Layer(LibraryOp[Tensor]):
    """An m x n output, from `products` products of depth k."""

    autocast = autocast.narrow
    dims = ("m", "n", "k")
    layouts = tuple(LAYOUTS)
    products = 1
    batch_invariant_on = ("cpu", "cuda")

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return self.products * output.numel() * self.lead(inputs).shape[-1]

    def sweep(self, dtype: str, device: str, **fields: Any) -> list[Case]:
        """Empty, ragged and whole-tile shapes, then each layout."""
        cases = [self.case(sizes, dtype, **fields) for sizes in _SIZES]
        for sizes in ((72, 136, 200), (67, 45, 83), (2, 45, 83)):
            cases += [self.case(sizes, dtype, layout=it, **fields) for it in self.layouts]
        if device == "cuda":  # More tiles than the card has multiprocessors.
            cases.append(self.case((2568, 3080, 200), dtype, **fields))
        return cases

    def neighbours(self, case: Case) -> list[Case]:
        shapes = (
            {dim: max(1, size + step) for dim, size in case.shape.items()} for step in (-1, 8)
        )
        return [*self.probes(case), *(case.but(shape=shape) for shape in shapes)]

    def flops(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return 2 * m * n * k * self.products

    def bytes(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return (m * k + self.products * n * k + m * n) * ITEM_SIZE[case.dtype]
