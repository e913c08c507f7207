"""One form for the calls of all three attention ops, and the checks that they share."""

import math
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.library.tensor_spec import TensorSpec

X = TypeVar("X", Tensor, TensorSpec)


class Options(NamedTuple):
    causal: bool = False
    scale: float | None = None
    window: int | None = None
    softcap: float | None = None

    def scale_for(self, size: int) -> float:
        return 1 / math.sqrt(max(size, 1)) if self.scale is None else self.scale

    def reach(self, unlimited: int) -> tuple[int, int]:
        """How many keys a query sees before its own place, and after it."""
        before = unlimited if self.window is None else min(self.window - 1, unlimited)
        return before, 0 if self.causal else before

    def check(self) -> None:
        causal, scale, window, softcap = self
        if not isinstance(causal, bool):
            raise UsageError(f"causal must be True or False, not {causal!r}")
        if scale is not None and not (_is_number(scale) and math.isfinite(scale)):
            raise UsageError(f"scale must be a finite number or None, not {scale!r}")
        if window is not None and not (_is_number(window) and type(window) is int and window > 0):
            raise UsageError(f"window must be a whole number, one or more, or None, not {window!r}")
        if softcap is not None and not (_is_number(softcap) and 0 < softcap < math.inf):
            raise UsageError(f"softcap must be a positive number or None, not {softcap!r}")


def _is_number(x: object) -> bool:
    return isinstance(x, int | float) and not isinstance(x, bool)


@dataclass(frozen=True)
class Call(Generic[X]):
    """q, k and v are (batch, heads, rows, size). Packed sequences are one batch item, and in a
    paged cache each page is one."""

    q: X
    k: X
    v: X
    options: Options
    key_range: X | None = None
    q_offsets: X | None = None
    k_offsets: X | None = None
    page_table: X | None = None
    key_lengths: X | None = None

    @property
    def has_bounds(self) -> bool:
        """Whether tensors say which keys count."""
        return any(x is not None for x in (self.key_range, self.q_offsets, self.key_lengths))

    @property
    def has_no_pairs(self) -> bool:
        """Whether the shapes alone show that no query sees a key."""
        no_sequences = self.q_offsets is not None and self.q_offsets.shape[0] == 1
        no_places = self.page_table is not None and self.page_table.numel() == 0
        return no_sequences or no_places or not (self.q.numel() and self.k.numel())


def check_heads(heads: int, key_heads: int, keys_name: str = "k") -> None:
    if heads and (key_heads == 0 or heads % key_heads):
        raise UsageError(f"q has {heads} heads, which is no multiple of {keys_name}'s {key_heads}")


def packed_as_batch(x: X) -> X:
    """(tokens, heads, size) as (1, heads, tokens, size)."""
    return x.expand((1, *x.shape)).permute(0, 2, 1, 3)


def batch_as_packed(x: Tensor) -> Tensor:
    return x.squeeze(0).transpose(0, 1)
