"""A mixture of experts as two grouped products, in the place of transformers' own "grouped_mm"."""

from functools import partial
from typing import Any

from torch import Tensor
from transformers.integrations import moe

from speedtrap.library.arguments import needs_grad
from speedtrap.library.autocast import narrowed
from speedtrap.models.huggingface import MARK, PREFIX
from speedtrap.models.layer import is_ordinary_call, kernel_test
from speedtrap.models.rewrites.parts import activation_name, plain_activation
from speedtrap.models.rules.linear import takes_product
from speedtrap.ops.grouped_matmul.op import OP, grouped_matmul
from speedtrap.ops.grouped_matmul.routing import steps
from speedtrap.ops.swiglu.gate import GATE, GATES

_REPLACED = [name for name in ("auto", "grouped_mm") if name in moe.ALL_EXPERTS_FUNCTIONS]
_OTHER_FORMS = ("has_bias", "has_post_expert_norm", "_is_expert_parallel")

_has_kernels = kernel_test(OP, steps.DISPATCH, steps.COMBINE, GATE)


def experts(module: Any, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor | None:
    first, second, activation = (
        module.gate_up_proj,
        module.down_proj,
        plain_activation(module.act_fn),
    )
    if not (takes_product(x, first, second) and is_ordinary_call(weights, ids)):
        return None
    if activation is None or activation not in GATES or not _has_kernels(x.device, narrowed(x)):
        return None
    if not module.is_transposed:
        first, second = first.mT, second.mT
    cast, count = x.to(narrowed(x)), first.shape[0]
    if needs_grad(x, first):  # The gradient of the weights reads the sorted rows.
        rows, places, ends, _ = steps.grouped_matmul_dispatch(cast, ids, count)
        rows = grouped_matmul(rows, first, ends, gate=activation)
    else:
        _, places, ends, tokens = steps.grouped_matmul_dispatch(cast[:, :0], ids, count)
        rows = grouped_matmul(cast, first, ends, rows=tokens, gate=activation)
    rows = grouped_matmul(rows, second, ends)
    return steps.grouped_matmul_combine(rows, places, weights.float()).to(x.dtype)


def _in_place_of(
    name: str, module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Any:
    inputs = module, hidden_states, top_k_index, top_k_weights
    result = experts(*inputs) if hasattr(module, MARK) else None
    return moe.ALL_EXPERTS_FUNCTIONS[name](*inputs) if result is None else result


for _name in _REPLACED:
    moe.ExpertsInterface.register(PREFIX + _name, partial(_in_place_of, _name))


def adopt(module: Any) -> tuple[list[str], str | None]:
    if not (hasattr(module, "is_concatenated") and hasattr(module, "config")):
        return [], None
    present = str(module.config._experts_implementation).removeprefix(PREFIX)
    if present not in _REPLACED:
        return [], f'its experts are "{present}", not "grouped_mm"'
    is_gated = module.has_gate and type(module)._apply_gate is moe._default_apply_gate
    is_plain = module.is_concatenated and not any(getattr(module, it, False) for it in _OTHER_FORMS)
    if not (is_gated and is_plain and activation_name(module.act_fn) in GATES):
        return [], "its experts are not plain gated MLPs"
    setattr(module, MARK, experts)
    module.config._experts_implementation = {"": PREFIX + present}
    return ["grouped_matmul"], None
