"""Makes test inputs: values from a named distribution, laid out in memory in a named way."""

from collections.abc import Sequence

import torch
from torch import Tensor

from speedtrap.core.dtypes import torch_dtype
from speedtrap.core.errors import unknown


class Draw:
    """A seeded source of tensors that leaves PyTorch's global generator alone."""

    def __init__(self, seed: int, device: str, dtype: str) -> None:
        self.generator = torch.Generator(device).manual_seed(seed)
        self.device = device
        self.dtype = torch_dtype(dtype)

    def _empty(self, shape: Sequence[int]) -> Tensor:
        wide = self.dtype.itemsize == 1 or self.device == "cpu"  # The rest is slow or missing.
        dtype = torch.float32 if wide else self.dtype
        return torch.empty(tuple(shape), dtype=dtype, device=self.device)

    def normal(self, shape: Sequence[int], scale: float = 1.0) -> Tensor:
        return self._empty(shape).normal_(0, scale, generator=self.generator).to(self.dtype)

    def uniform(self, shape: Sequence[int], low: float = 0.0, high: float = 1.0) -> Tensor:
        return self._empty(shape).uniform_(low, high, generator=self.generator).to(self.dtype)

    def indices(self, shape: Sequence[int], low: int, high: int) -> Tensor:
        """int64 values from `low` up to, but not including, `high`."""
        return torch.randint(low, high, tuple(shape), generator=self.generator, device=self.device)

    def integers(self, shape: Sequence[int], limit: int) -> Tensor:
        """Whole numbers from -limit to limit, as floats."""
        values = self._empty(shape).random_(-limit, limit + 1, generator=self.generator)
        return values.to(self.dtype)

    def sprinkle(self, x: Tensor, values: Sequence[float], one_in: int) -> Tensor:
        """x with about one element in `one_in` replaced by one of `values`."""
        choice = self.indices(x.shape, 0, one_in * len(values))
        for index, value in enumerate(values):
            x = x.masked_fill(choice == index, value)
        return x


def spread(size: int, count: int, device: torch.device) -> Tensor:
    """About `count` indices below `size`: both edges, and a varying place in each stretch."""
    stretch = max(1, size // count)
    steps = torch.arange(size // stretch, device=device)
    edge = torch.arange(min(size, max(1, count // 16)), device=device)
    return torch.cat([edge, steps * stretch + steps * 37 % stretch, size - 1 - edge])


ARRANGEMENTS = ("dense", "transposed", "padded", "offset", "stepped", "broadcast")


def arrange(x: Tensor, how: str) -> Tensor:
    """The values of x in another memory layout. Any gaps hold NaN, so that reading them shows.

    `broadcast` alone changes the values: every row becomes the first.
    """
    if how not in ARRANGEMENTS:
        raise unknown("layout", how, ARRANGEMENTS)
    if how == "dense" or x.numel() == 0:
        return x
    if how == "transposed":
        return x.mT.contiguous().mT
    if how == "broadcast":
        return x[..., :1, :].clone().expand(x.shape)
    *outer, cols = x.shape
    if how == "offset":
        return x.new_full((x.numel() + 1,), torch.nan)[1:].view(x.shape).copy_(x)
    if how == "padded":
        return x.new_full((*outer, cols + 16), torch.nan)[..., :cols].copy_(x)
    return x.new_full((*outer, 2 * cols), torch.nan)[..., ::2].copy_(x)
