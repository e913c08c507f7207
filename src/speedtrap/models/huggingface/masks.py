"""Describes a mask of transformers in the arguments of `speedtrap.attention`.

The mask itself is made as before, and its structure is attached to it. So code that reads or
changes the mask still works, and a mask that it derives from this one has none attached.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling
from transformers import masking_utils

from speedtrap.torch_internals import version_of

_STRUCTURE = "speedtrap_structure"


class MaskStructure(NamedTuple):
    causal: bool
    window: int | None = None
    key_range: Tensor | None = None
    unpadded_range: Tensor | None = None
    """Set for a causal batch that is padded on the right, whose `key_range` includes that padding.
    Only a query that is itself padding would see any of it."""
    first_padded: int = 0
    """No query before this one is such padding."""
    has_empty_rows: bool = False
    """Whether some query sees no key."""


_WINDOWED = masking_utils.sliding_window_causal_mask_function(1)


def _enclosed(function: Any) -> list[Any]:
    return [cell.cell_contents for cell in function.__closure__]


def _is_windowed(function: Any, window: int, config: Any, may_be_skipped: bool) -> bool:
    """Whether it is `sliding_window_causal_mask_function(window)`, and nothing more."""
    if is_dynamo_compiling():
        # The compiler cannot look into a closure. But transformers allows a mask to be skipped only
        # if nothing is laid over it, and its one other kind with a size is of chunks.
        is_chunked = getattr(config, "attention_chunk_size", None) is not None
        return may_be_skipped and not is_chunked and getattr(config, "sliding_window", 0) == window
    if function.__code__ is not _WINDOWED.__code__:
        return False
    (parts,), (known,) = _enclosed(function), _enclosed(_WINDOWED)
    if len(parts) != 2 or parts[1] is not known[1] or parts[0].__code__ is not known[0].__code__:
        return False
    return _enclosed(parts[0]) == [window]


def _can_read_values(x: Tensor) -> bool:
    is_captured = x.is_cuda and torch.cuda.is_current_stream_capturing()
    return not is_dynamo_compiling() and not is_captured and type(x) is Tensor and not x.is_meta


def _with_padding(
    plain: MaskStructure, counts: Tensor, end: Any, queries: int
) -> MaskStructure | None:
    """`counts` marks the keys that are no padding. They must be one stretch in each sequence."""
    places = torch.arange(counts.shape[1], device=counts.device)
    first = counts.byte().argmax(1)
    unpadded = torch.stack([first, first + counts.sum(1)], 1)
    are_stretches = (counts == ((places >= unpadded[:, :1]) & (places < unpadded[:, 1:]))).all()
    ends = torch.zeros_like(first) + end
    is_empty = (unpadded[:, 1] == first) | ((first > ends - queries) & plain.causal)
    facts = [are_stretches, (ends - unpadded[:, 1]).max(), is_empty.any()]
    is_simple, most_padding, has_empty_rows = torch.stack(facts).tolist()
    plain = plain._replace(has_empty_rows=bool(has_empty_rows))
    if not is_simple:
        return None
    if not plain.causal:
        return plain._replace(key_range=unpadded)
    causal = plain._replace(key_range=torch.stack([first.minimum(ends), ends], 1))
    if most_padding <= 0:
        return causal
    padded = causal._replace(unpadded_range=unpadded, first_padded=max(queries - most_padding, 0))
    return None if plain.window else padded


def _structure(
    batch_size: int,
    q_length: int,
    kv_length: int,
    q_offset: Any = 0,
    kv_offset: int = 0,
    mask_function: Any = masking_utils.causal_mask_function,
    attention_mask: Tensor | None = None,
    local_size: int | None = None,
    device: Any = "cpu",
    config: Any = None,
    allow_is_causal_skip: bool = False,
    **_: Any,
) -> MaskStructure | None:
    causal = mask_function is not masking_utils.bidirectional_mask_function
    window = local_size if causal else None
    is_plain = not causal or mask_function is masking_utils.causal_mask_function
    if not (
        is_plain or (window and _is_windowed(mask_function, window, config, allow_is_causal_skip))
    ):
        return None
    plain = MaskStructure(causal, None if is_plain else window)
    # One past the key at the last query's place. A static cache has its length on the device.
    end = q_offset + (q_length - kv_offset)
    is_on_device = isinstance(end, Tensor)
    if causal and not is_on_device and end > kv_length:
        return None
    if attention_mask is not None:
        counts = attention_mask[:, kv_offset : kv_offset + kv_length].bool()
        if counts.shape[0] != batch_size or not counts.numel() or not _can_read_values(counts):
            return None
        return _with_padding(plain, counts, end, q_length)
    if not causal or (not is_on_device and end == kv_length):
        return plain
    return plain._replace(key_range=(torch.arange(2, device=device) * end).expand(batch_size, 2))


def with_structure(make: Callable[..., Any]) -> Callable[..., Any]:
    """For `AttentionMaskInterface`, which passes every argument by name."""

    def make_mask(**arguments: Any) -> Any:
        mask = make(**arguments)
        if mask is not None and (structure := _structure(**arguments)) is not None:
            if mask.shape[2] < mask.shape[3]:  # `generate` would copy it, and so lose this.
                mask = mask.contiguous()
            setattr(mask, _STRUCTURE, (structure, _changes(mask)))
        return mask

    return make_mask


def _changes(mask: Tensor) -> int | None:
    return None if is_dynamo_compiling() else version_of(mask)


def structure_of(mask: Any, q: Tensor, k: Tensor) -> MaskStructure | None:
    """None for a mask that is not for these tensors, or that has been written to since."""
    structure, changes = getattr(mask, _STRUCTURE, (None, None))
    if structure is None or mask.shape != (q.shape[0], 1, q.shape[2], k.shape[2]):
        return None
    return structure if _changes(mask) in (None, changes) else None
