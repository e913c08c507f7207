"""linear_cross_entropy(x, weight, labels): m labels, n classes, and a weight of n x k."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE
from speedtrap.core.kernel import Kernel
from speedtrap.core.op import Inputs, Reference
from speedtrap.library.autocast import narrowed
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import Shape
from speedtrap.library.steps import Steps
from speedtrap.ops.cross_entropy import labels as labelled
from speedtrap.ops.cross_entropy.cases import counted_rows, labels_and_options, loss_options
from speedtrap.ops.inputs import Draw
from speedtrap.ops.linear.layer import Layer, layer_operands
from speedtrap.ops.linear_cross_entropy import training
from speedtrap.ops.linear_cross_entropy.chunks import Parts, chunked_kernels, record_chunks
from speedtrap.ops.matmul.reference import product_in

_REFERENCE_ELEMENTS = 1 << 25


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    kernel: str | None = None,
) -> Tensor:
    """`cross_entropy(x @ weight.T, labels)`, which holds the logits of only some rows at a time."""
    inputs = (x, weight, labels, ignore_index, reduction)
    if _finds_gradients_at_once(x, weight, reduction):
        return training.WITH_GRADIENTS.call(kernel, *inputs, weight.requires_grad)[0]
    return OP.call(kernel, *inputs)


def _finds_gradients_at_once(x: object, weight: object, reduction: str) -> bool:
    """Not in float16, where they would underflow before the loss's scale is known."""
    if not (isinstance(x, Tensor) and isinstance(weight, Tensor) and torch.is_grad_enabled()):
        return False
    wanted = x.requires_grad or weight.requires_grad
    return wanted and reduction != "none" and narrowed(x) != torch.float16


class LinearCrossEntropy(Layer):
    options = ("reduction",)

    def check_more(self, *inputs: Any) -> None:
        labelled.check_options(inputs[1].shape[0], *inputs[3:])

    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        return by_rule if inputs[4] == "none" else [()]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        return training.products_of(inputs[0], inputs[1], 1)

    def eager(self, *inputs: Any) -> Tensor:
        return labelled.plain_loss(functional.linear(*inputs[:2]), *inputs[2:])

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor]:
        return training.gradients_anew(wanted, *values)

    def own_steps(self) -> list[Operator[Any]]:
        return [training.BACKWARD]

    def own_kernels(self) -> list[Kernel]:
        def prepare(parts: Parts, steps: Steps, *operands: Any) -> None:
            x, weight, labels, ignore_index, reduction, out = operands
            losses = labelled.losses_for(steps, out, labels.numel(), reduction)
            record_chunks(parts, steps, (x, weight, labels), ignore_index, losses)
            labelled.reduce_losses(steps, out, losses, labels, ignore_index, reduction)

        return chunked_kernels(self, prepare)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        fields["options"] = loss_options(**fields.get("options", {}))
        return super().case(sizes, dtype, **fields)

    def takes(self, case: Case, device: str) -> bool:
        return case.shape["n"] > 0

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw, (m, n) = Draw(seed, device, case.dtype), case.sizes("m", "n")
        return *layer_operands(case, draw, n), *labels_and_options(case, draw, m, n)

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        x, weight, labels, ignore_index, reduction = inputs
        rows, wide = max(1, _REFERENCE_ELEMENTS // len(weight)), weight.double()
        parts = zip(x.split(rows), labels.split(rows), strict=True)
        losses = torch.cat(
            [self.eager(a.double(), wide, b, ignore_index, "none") for a, b in parts]
        )
        value = labelled.reduced(losses, labels, ignore_index, reduction)
        return [Reference(value, value.new_ones(()), reduction=max(case.shape.values()))]

    def peer(self, inputs: Inputs, precision: str) -> Tensor:
        return labelled.plain_loss(product_in(precision, inputs[0], inputs[1].mT), *inputs[2:])

    def gradient_peer(self) -> Callable[..., Tensor]:
        """On two chunks of rows. A kernel that holds only some logits rounds each chunk's share of
        the weight's gradient, which PyTorch on all rows at once does not."""

        def in_halves(x: Tensor, weight: Tensor, *others: Any) -> Tensor:
            logits = [functional.linear(half, weight) for half in x.tensor_split(2)]
            return labelled.plain_loss(torch.cat(logits), *others)

        return in_halves

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        """With enough rows for each way of summing the weight's gradient."""
        cases = [it for it in self.sweep(dtype, device) if self.takes(it, device)]
        for reduction in labelled.REDUCTIONS:
            shapes = ((0, 9, 8), (300, 72, 16), (8300, 24, 8))
            cases += [self.case(it, dtype, options=loss_options(reduction)) for it in shapes]
        return cases

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        sizes = (4096, 128256, 4096) if device == "cuda" else (256, 8192, 256)
        return [self.case(sizes, dtype, options=loss_options("mean"))]

    def flops(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return 2 * counted_rows(m) * n * k

    def bytes(self, case: Case) -> int:
        m, n, k = case.sizes(*self.dims)
        return (counted_rows(m) + n) * k * ITEM_SIZE[case.dtype] + 8 * m


OP = LinearCrossEntropy(linear_cross_entropy)
