"""`speedtrap.attention` in the place of transformers' "sdpa", or of "eager" in Gemma 2, which
needs that for its soft cap. A call that ours cannot do exactly goes to the one that it replaced."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask
from transformers.models.gemma2.modeling_gemma2 import eager_attention_forward

from speedtrap.library.autocast import narrowed
from speedtrap.library.choice import not_invariant
from speedtrap.library.invariance import MODE
from speedtrap.models.huggingface import MARK, PREFIX
from speedtrap.models.huggingface.masks import MaskStructure, structure_of, with_structure
from speedtrap.models.layer import DECLINED, is_ordinary_call, kernel_test
from speedtrap.models.rewriting.source import source_of
from speedtrap.ops.attention.op import attention
from speedtrap.ops.attention.training import WITH_LSE

_LARGEST_HEAD = 256
_UNDERSTOOD = {
    "module",
    "query",
    "key",
    "value",
    "attention_mask",
    "scaling",
    "is_causal",
    "kwargs",
}

_has_kernel = kernel_test(WITH_LSE)  # Only on Hopper: on the CPU, PyTorch's attention is faster.


def _other_options(function: Callable[..., Any], *understood: str) -> tuple[str, ...]:
    """Those that change what it computes, such as dropout or a bias for each position."""
    names = inspect.signature(function).parameters.keys() - _UNDERSTOOD - {*understood}
    return (*names, "output_attentions")


_OPTIONS_OF_SDPA = _other_options(sdpa_attention_forward)
_OPTIONS_OF_EAGER = _other_options(eager_attention_forward, "softcap")


def _takes(
    q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any], others: tuple[str, ...]
) -> bool:
    given = [options.get(name) for name in others]
    if not is_ordinary_call(q, k, v) or any(isinstance(it, Tensor) or it for it in given):
        return False
    size = q.shape[-1]
    fits = size == v.shape[-1] and size <= _LARGEST_HEAD and size % 8 == 0
    return fits and (MODE.batch_invariant or _has_kernel(q.device, narrowed(q)))


def _check_may_decline(module: Any) -> None:
    if MODE.batch_invariant and hasattr(module, MARK):
        reason = "this mask, head size or option (such as dropout) needs PyTorch's attention"
        raise not_invariant(type(module).__name__, reason)


def _attend(q: Tensor, k: Tensor, v: Tensor, structure: MaskStructure, **options: Any) -> Tensor:
    causal, window, key_range, unpadded, first, _ = structure
    out = attention(q, k, v, causal=causal, window=window, key_range=key_range, **options)
    if unpadded is not None and key_range is not None:
        # A query that is padding sees just the keys that are not.
        of_padding = attention(q[:, :, first:], k, v, key_range=unpadded, **options)
        places = key_range[:, 1:] + torch.arange(first - q.shape[2], 0, device=q.device)
        is_padding = (places >= unpadded[:, 1:])[:, None, :, None]
        parts = out[:, :, :first], torch.where(is_padding, of_padding, out[:, :, first:])
        return torch.cat([it.transpose(1, 2) for it in parts], 1)
    return out.transpose(1, 2).contiguous()


def in_place_of_sdpa(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> Any:
    if hasattr(module, MARK) and _takes(query, key, value, options, _OPTIONS_OF_SDPA):
        k, v, queries = key, value, query.shape[2]
        structure = structure_of(attention_mask, query, key)
        if attention_mask is None and queries <= k.shape[2]:
            causal = options.get("is_causal")
            causal = getattr(module, "is_causal", True) if causal is None else causal
            structure = MaskStructure(bool(causal and queries > 1))
            if structure.causal and queries < k.shape[2]:  # The rest is a cache's empty places.
                k, v = k[:, :, :queries], v[:, :, :queries]
        try:
            if structure is not None:
                return _attend(query, k, v, structure, scale=options.get("scaling")), None
        except DECLINED:
            pass
    _check_may_decline(module)
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


def in_place_of_eager(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> Any:
    structure = structure_of(attention_mask, query, key)
    if structure and structure.has_empty_rows:  # There eager attention averages all values.
        structure = None
    if (
        hasattr(module, MARK)
        and structure
        and _takes(query, key, value, options, _OPTIONS_OF_EAGER)
    ):
        scale, softcap = options.get("scaling"), options.get("softcap")
        try:
            return _attend(query, key, value, structure, scale=scale, softcap=softcap), None
        except DECLINED:
            pass
    _check_may_decline(module)
    return eager_attention_forward(module, query, key, value, attention_mask, **options)


for _name, _function, _mask in (
    (PREFIX + "sdpa", in_place_of_sdpa, sdpa_mask),
    (PREFIX + "eager", in_place_of_eager, eager_mask),
):
    AttentionInterface.register(_name, _function)
    AttentionMaskInterface.register(_name, with_structure(_mask))


def adopt(module: Any) -> tuple[list[str], str | None]:
    forward = inspect.unwrap(type(module).forward)
    if "ALL_ATTENTION_FUNCTIONS" not in getattr(getattr(forward, "__code__", None), "co_names", ()):
        return [], None
    config = getattr(module, "config", None)
    present = str(getattr(config, "_attn_implementation", None)).removeprefix(PREFIX)
    is_gemma_2 = forward.__globals__.get("eager_attention_forward") is eager_attention_forward
    if present != "sdpa" and not (present == "eager" and is_gemma_2):
        return [], f'its attention is "{present}", not "sdpa"'
    if f'== "{present}"' in (source := source_of(forward)) or f'!= "{present}"' in source:
        return [], f'its code asks whether its attention is "{present}"'
    setattr(module, MARK, in_place_of_sdpa if present == "sdpa" else in_place_of_eager)
    module.config._attn_implementation = {"": PREFIX + present}  # The configs in it keep theirs.
    return ["attention"], None
