"""Each library's kernel as a kernel of `attention`. It declines what the library cannot express."""

from importlib import import_module
from typing import Any

from torch import Tensor
from torch.backends.cuda import SDPAParams, can_use_cudnn_attention
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from speedtrap.core.errors import Unsupported
from speedtrap.library.third_party import installed
from speedtrap.ops.attention.op import OP

FLASH_MODULES = ("flash_attn_interface", "fa3_fwd_interface")
"""That of FlashAttention-3, and that of its forward-only wheel."""


def cudnn(*inputs: Any) -> Tensor:
    call = OP.as_call(*inputs)
    q, k, v, (causal, scale, window, softcap) = call.q, call.k, call.v, call.options
    causal, grouped = causal and q.shape[2] > 1, q.shape[1] != k.shape[1]
    # PyTorch's causal mask aligns the first query with the first key.
    if call.has_bounds or window or softcap or (causal and q.shape[2] != k.shape[2]):
        raise Unsupported("PyTorch gives cuDNN no such mask or cap")
    is_aligned = all(x.data_ptr() % 16 == 0 for x in (q, k, v))
    if not (is_aligned and can_use_cudnn_attention(SDPAParams(q, k, v, None, 0, causal, grouped))):
        raise Unsupported("cuDNN does not take these sizes or strides")
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return scaled_dot_product_attention(
            q, k, v, None, 0, causal, scale=scale, enable_gqa=grouped
        )


def flash_attention_3(*inputs: Any) -> Tensor:
    call = OP.as_call(*inputs)
    (causal, scale, window, softcap), tensors = call.options, (call.q, call.k, call.v)
    is_aligned = all(x.data_ptr() % 16 == 0 and x.stride(3) == 1 for x in tensors)
    if call.has_bounds or call.has_no_pairs or call.q.shape[3] % 8 or not is_aligned:
        raise Unsupported("it is raced on aligned tensors with no key_range")
    if installed(*FLASH_MODULES) == FLASH_MODULES[1] and any(x.requires_grad for x in tensors):
        raise Unsupported("this wheel of it has no backward pass")
    try:
        out: Tensor = import_module(str(installed(*FLASH_MODULES))).flash_attn_func(
            *(x.transpose(1, 2) for x in tensors),
            softmax_scale=scale,
            causal=causal,
            window_size=(window - 1, 0 if causal else window - 1) if window else (-1, -1),
            softcap=softcap or 0.0,
            num_splits=0,  # It chooses.
        )
    except RuntimeError as error:
        if "does not support" not in str(error):  # A build may leave features out.
            raise
        raise Unsupported(str(error)) from error
    return out.transpose(1, 2)
