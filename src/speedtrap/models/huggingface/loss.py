"""transformers' loss for causal language models, without its float32 copy of the logits."""

import inspect
from typing import Any, NamedTuple

from torch import Tensor, nn

from speedtrap.models.layer import is_ordinary_call, kernel_test
from speedtrap.ops.cross_entropy.op import OP, cross_entropy
from speedtrap.ops.linear_cross_entropy.op import linear_cross_entropy

_has_kernel = kernel_test(OP)


class DeferredLogits(NamedTuple):
    """`x @ weight.T`, not yet computed: see `rewrites/head_loss.py`."""

    x: Tensor
    weight: Tensor


def causal_lm_loss(
    logits: Tensor | DeferredLogits,
    labels: Tensor,
    vocab_size: int,
    num_items_in_batch: Any = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **others: Any,
) -> Any:
    """The logits at each place are scored against the next label, or against `shift_labels`."""
    if isinstance(logits, DeferredLogits):
        loss_of: Any = linear_cross_entropy
        rows, operands = logits.x, [logits.weight]
    elif _takes(logits, labels if shift_labels is None else shift_labels, vocab_size):
        loss_of, rows, operands = cross_entropy, logits, []
    else:
        from transformers.loss.loss_utils import ForCausalLMLoss

        return ForCausalLMLoss(
            logits, labels, vocab_size, num_items_in_batch, ignore_index, shift_labels, **others
        )
    if shift_labels is None:
        shift_labels = nn.functional.pad(labels, (-1, 1), value=ignore_index)
    targets = shift_labels.to(rows.device).reshape(rows.shape[:-1])
    reduction = "mean" if num_items_in_batch is None else "sum"
    loss = loss_of(rows, *operands, targets, ignore_index=ignore_index, reduction=reduction)
    if isinstance(num_items_in_batch, Tensor):
        num_items_in_batch = num_items_in_batch.to(loss.device)
    return loss if num_items_in_batch is None else loss / num_items_in_batch


def _takes(logits: Tensor, labels: Tensor, vocab_size: int) -> bool:
    if not is_ordinary_call(logits, labels) or logits.shape[-1] != vocab_size:
        return False
    return _has_kernel(logits.device, logits.dtype)


def adopt(model: Any) -> tuple[list[str], str | None]:
    code = getattr(inspect.unwrap(type(model).forward), "__code__", None)
    if code is None or "loss_function" not in code.co_names:
        return [], None
    # transformers takes a model of no known type for a causal one, and warns when it is asked.
    if getattr(model, "loss_type", "") not in (None, "ForCausalLM"):
        return [], "its loss is not that of a causal language model"
    if vars(model).get("_loss_function", causal_lm_loss) is not causal_lm_loss or (
        "_loss_function" in dict(model.named_children())
    ):
        return [], "it has a loss function of your own"
    model.loss_function = causal_lm_loss
    return ["cross_entropy"], None
