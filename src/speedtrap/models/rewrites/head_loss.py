"""With `keep_logits=False`, a language model's last layer and its loss become
`speedtrap.linear_cross_entropy`, and a call with labels returns None for the logits."""

from typing import Any

from torch import Tensor, nn

from speedtrap.library.autocast import narrowed
from speedtrap.models.huggingface.loss import DeferredLogits, causal_lm_loss
from speedtrap.models.layer import kernel_test, only_runs
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, around_the_rest
from speedtrap.models.rules.linear import Linear, takes_product
from speedtrap.ops.linear_cross_entropy.op import OP

_has_kernel = kernel_test(OP)


def logits_or_deferred(model: Any, head: Any, x: Tensor, only_for_the_loss: bool) -> Any:
    is_plain = only_for_the_loss and only_runs(head, Linear.forward) and head.bias is None
    if is_plain and model.loss_function is causal_lm_loss:
        weight = head.weight
        if takes_product(x, weight, None) and _has_kernel(x.device, narrowed(x)):
            return DeferredLogits(x, weight)
    return head(x)


def _op_for(module: nn.Module, names: Names) -> str | None:
    calls = tuple(f"self.loss_function({it}{names['LOGITS']}, " for it in ("", "logits="))
    is_head = isinstance(getattr(module, names["HEAD"], None), Linear)
    is_capped = getattr(getattr(module, "config", None), names.get("CAP", ""), None) is not None
    is_plain = is_head and not is_capped
    return "linear_cross_entropy" if is_plain and names["ANY_LOSS"].startswith(calls) else None


_HEAD = "LOGITS = self.HEAD(ANY_X)\n"
_LOSS = "LOSS = None\nif LABELS is not None:\n LOSS = ANY_LOSS"
_DEFER = "LOGITS = HELPER(self, self.HEAD, ANY_X, LABELS is not None{})"
_DROP = "LOGITS = None if isinstance(LOGITS, tuple) else LOGITS"
REWRITE = Rewrite(
    logits_or_deferred,
    {
        _HEAD + _LOSS: around_the_rest(_DEFER.format(""), _DROP),
        # Gemma caps its logits if the config has a cap.
        f"{_HEAD}if self.config.CAP is not None:\n ...\n{_LOSS}": around_the_rest(
            _DEFER.format(" and self.config.CAP is None"), _DROP
        ),
    },
    _op_for,
)
