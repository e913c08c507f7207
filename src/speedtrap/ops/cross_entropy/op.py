"""cross_entropy(logits, labels): `rows` labels, and `cols` classes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.arguments import as_rows
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import Shape
from speedtrap.library.steps import Steps
from speedtrap.ops.cross_entropy import labels as labelled
from speedtrap.ops.cross_entropy.cases import counted_rows, labels_and_options, loss_options
from speedtrap.ops.cross_entropy.training import BACKWARD, loss_kernels
from speedtrap.ops.inputs import Draw
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.ops.rowwise.rows import RowOp
from speedtrap.toolchains.native import Binary

_REFERENCE_ELEMENTS = 1 << 25


def cross_entropy(
    logits: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    kernel: str | None = None,
) -> Tensor:
    """The loss of logits (..., classes) for integer labels (...), as float32.

    `reduction` is "mean" over the labels that are not ignored, "sum" or "none". A label that is no
    class is an IndexError on the CPU, and a device-side assertion on a GPU.
    """
    return OP.call(kernel, logits, labels, ignore_index, reduction)


class CrossEntropy(RowOp[Tensor]):
    options = ("reduction",)
    distributions = (*RowOp.distributions, "negative", "masked")
    backward_work = 1.0

    def check_more(self, *inputs: Any) -> None:
        labelled.check_options(inputs[0].shape[-1], *inputs[2:])

    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        return by_rule if inputs[3] == "none" else [()]

    def eager(self, *inputs: Any) -> Tensor:
        return labelled.plain_loss(*inputs)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor]:
        grad, logits, labels, ignore_index, reduction = values
        scales = labelled.row_scales(grad, labels, ignore_index, reduction)
        return [BACKWARD.run(logits, labels, scales, ignore_index)[0]]

    def own_steps(self) -> list[Operator[Any]]:
        return [BACKWARD]

    def own_kernels(self) -> list[Kernel]:
        return loss_kernels(self)

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        logits, labels, ignore_index, reduction, out = operands
        losses = labelled.losses_for(steps, out, labels.numel(), reduction)
        if labels.numel():
            vector = labelled.label_vector(steps, labels, logits.shape[-1], ignore_index)
            fields = row_fields(steps, {"logits": logits})
            steps.run(
                binary, self.args, **fields, labels=vector, losses=losses, ignore_index=ignore_index
            )
        labelled.reduce_losses(steps, out, losses, labels, ignore_index, reduction)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        fields["options"] = loss_options(**fields.get("options", {}))
        return super().case(sizes, dtype, **fields)

    def takes(self, case: Case, device: str) -> bool:
        return case.shape["cols"] > 0

    def values(self, case: Case, draw: Draw) -> Tensor:
        x = super().values(case, draw)
        if case.distribution == "masked":
            return draw.sprinkle(x, [-math.inf], 3)
        return x - 120 if case.distribution == "negative" else x

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw = Draw(seed, device, case.dtype)
        logits = self.make_rows(case, draw)
        labels, *options = labels_and_options(case, draw, *case.sizes(*self.dims))
        return logits, labels.view(logits.shape[:-1]), *options

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        """A loss near zero is the logarithm of a sum near 1, whose error it has."""
        logits, labels, ignore_index, reduction = inputs
        rows = max(1, _REFERENCE_ELEMENTS // logits.shape[-1])
        parts = zip(as_rows(logits).split(rows), labels.reshape(-1).split(rows), strict=True)
        losses = torch.cat([self.eager(x.double(), it, ignore_index, "none") for x, it in parts])
        value = labelled.reduced(losses, labels, ignore_index, reduction)
        return [Reference(value, value.new_ones(()), reduction=max(case.shape.values()))]

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        cases = [it for it in super().check_cases(dtype, device) if self.takes(it, device)]
        for reduction in ("mean", "sum"):
            options = loss_options(reduction)
            cases += [self.case(it, dtype, options=options) for it in ((0, 9), (1, 9), (40, 520))]
        return cases

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        sizes = (4096 if device == "cuda" else 256, 32000)
        return [self.case(sizes, dtype, options=loss_options("mean"))]

    def flops(self, case: Case) -> int:
        return 4 * counted_rows(case.shape["rows"]) * case.shape["cols"]

    def bytes(self, case: Case) -> int:
        return self.flops(case) // 4 * ITEM_SIZE[case.dtype] + 8 * case.shape["rows"]


OP = CrossEntropy(cross_entropy)
