"""What both losses do with their labels: check them, and reduce the rows' losses."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from speedtrap.core.errors import UsageError, unknown
from speedtrap.library.arguments import as_rows
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec

REDUCTIONS = ("mean", "sum", "none")


class BadLabel(UsageError, IndexError):
    """A label that is neither a class nor `ignore_index`."""


def check_reduction(reduction: object) -> None:
    if reduction not in REDUCTIONS:
        raise unknown("reduction", str(reduction), REDUCTIONS)


def check_options(classes: int, ignore_index: object, reduction: object) -> None:
    check_reduction(reduction)
    if isinstance(ignore_index, bool) or not isinstance(ignore_index, int | torch.SymInt):
        raise UsageError(f"ignore_index must be a whole number, not {ignore_index!r}")
    if classes == 0:
        raise UsageError("a loss needs at least one class, but the logits have no columns")


def _check_labels(labels: Tensor, classes: int, ignore_index: int) -> None:
    wrong = labels[(labels != ignore_index) & ((labels < 0) | (labels >= classes))]
    if len(wrong):
        raise BadLabel(f"labels holds {int(wrong[0])}, which is out of range for {classes} classes")


def label_vector(steps: Steps, labels: TensorSpec, classes: int, ignore_index: int) -> TensorSpec:
    """As kernels take them: adjacent int64. On a GPU, the kernel checks their values."""
    if steps.device.type == "cpu":
        steps.call(_check_labels, labels, classes, ignore_index)
    labels = steps.contiguous(labels, torch.int64)
    return steps.flatten(labels, 0)


def row_scales(grad: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """The gradient of each row's loss, from that of the result."""
    grad = grad / (labels != ignore_index).sum() if reduction == "mean" else grad
    return grad.expand(labels.shape)


def reduced(losses: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    if reduction == "none":
        return losses.view(labels.shape)
    return losses.sum() / (labels != ignore_index).sum() if reduction == "mean" else losses.sum()


def _reduce(out: Tensor, *arguments: Any) -> None:
    out.copy_(reduced(*arguments))


def losses_for(steps: Steps, out: TensorSpec, rows: int, reduction: str) -> TensorSpec:
    """Where kernels put each row's loss. `reduce_losses` then fills `out`."""
    return steps.flatten(out, 0) if reduction == "none" else steps.empty([rows], torch.float32)


def reduce_losses(
    steps: Steps,
    out: TensorSpec,
    losses: TensorSpec,
    labels: TensorSpec,
    ignore_index: int,
    reduction: str,
) -> None:
    if reduction != "none":
        steps.call(_reduce, out, losses, labels, ignore_index, reduction)


def plain_loss(logits: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """In PyTorch, and in float32 at least."""
    rows = as_rows(logits.float() if logits.itemsize < 4 else logits)
    loss = functional.cross_entropy(
        rows, labels.reshape(-1).long(), ignore_index=ignore_index, reduction=reduction
    )
    return loss.view(labels.shape) if reduction == "none" else loss
