"""What a grouped product and its weight's gradient share."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.library import autocast
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.matmul.layouts import product_fields
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import read_struct


def group_sizes(ends: Tensor, rows: int) -> list[int]:
    """Those of the groups, and then of the rows after the last. It waits for the device."""
    bounds = [0, *ends.tolist(), rows]
    sizes = [end - begin for begin, end in pairwise(bounds)]
    if min(sizes) < 0:
        raise UsageError(f"ends must not fall, or pass the {rows} rows of x")
    return sizes


def run_product(binary: Binary, steps: Steps, *operands: TensorSpec, **fields: Any) -> None:
    a, b, ends, c = operands
    struct = read_struct(Path(__file__).with_name("args.h"), "GroupedMatmulArgs")
    steps.run(binary, struct, product=product_fields(a, b, c, ends.numel()), ends=ends, **fields)


class GroupedProduct(Operator[Tensor]):
    """Its inputs are two operands, and the groups' ends."""

    autocast = autocast.narrow
    along_k: ClassVar[bool] = False
    """As in args.h. The first operand is then the transpose of the product's a."""

    def prepare(self, record: Callable[..., None], steps: Steps, *operands: Any) -> None:
        """`record` gets a, b, ends as adjacent int32, and c. No size is zero."""
        x, b, ends, c = operands
        if steps.device.type == "cpu":
            steps.call(group_sizes, ends, x.shape[0])
        if not (x.numel() and ends.numel()):
            return steps.zero(c)
        ends = steps.contiguous(ends, torch.int32)
        record(steps, x.mT if self.along_k else x, b, ends, c)

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        self.prepare(partial(run_product, binary, along_k=self.along_k), steps, *operands)
