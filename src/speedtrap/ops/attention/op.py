"""attention(q, k, v): `batch` sequences of `queries` queries in `heads` heads, and of `keys` keys
and values in `key_heads` heads. With the option `lengths=mixed`, a case has a `key_range`, and NaN
outside it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.op import Inputs
from speedtrap.ops.attention import cases
from speedtrap.ops.attention.base import AttentionOp, keeps_lse
from speedtrap.ops.attention.call import Call, Options
from speedtrap.ops.attention.training import WITH_LSE
from speedtrap.ops.inputs import Draw


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    key_range: Tensor | None = None,
    kernel: str | None = None,
) -> Tensor:
    """`softmax(scale * q @ k.mT) @ v`, for tensors of (batch, heads, length, size).

    k and v may have fewer heads, each of which then serves as many heads of q in a row. `scale` is
    1 / sqrt(size) by default. With `softcap`, a scaled score s becomes softcap * tanh(s / softcap).

    `key_range` is (batch, 2) integers on the device: the first key that counts, and the end. The
    last query stands at the last key that counts. Under `causal` a query sees no key after its own
    place, and with `window` none that is that many places away or more. A query that sees no key
    gives zeros. The result lies in memory as q does.
    """
    inputs = (q, k, v, causal, scale, window, softcap, key_range)
    if keeps_lse(kernel, q, k, v):
        return WITH_LSE.call(kernel, *inputs, None, None)[0]
    return OP.call(kernel, *inputs)


class Attention(AttentionOp):
    suites = Path(__file__).with_name("suites.csv")

    def as_call(self, *inputs: Any) -> Call[Any]:
        q, k, v, *options, key_range = inputs
        return Call(q, k, v, Options(*options), key_range)

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        q, k, v = cases.make_qkv(case, Draw(seed, device, case.dtype))
        key_range = None
        if case.options.get("lengths") == "mixed":  # Padded on the right, the left or both.
            lengths = torch.tensor(cases.lengths_of(case).keys, dtype=torch.int64, device=device)
            first = (k.shape[2] - lengths) * ((torch.arange(len(k), device=device) + 1) % 3) // 2
            key_range = torch.stack([first, first + lengths], 1)
            key = torch.arange(k.shape[2], device=device)
            outside = ((key < key_range[:, :1]) | (key >= key_range[:, 1:]))[:, None, :, None]
            k, v = k.masked_fill_(outside, torch.nan), v.masked_fill_(outside, torch.nan)
        tensors = (cases.laid_out(x, case.layout) for x in (q, k, v))
        return (*tensors, *cases.options_of(case.options), key_range)

    def huge_cases(self, dtype: str) -> list[Case]:
        shapes = ((65, 64, 1, 4096, 100, 128), (33, 8, 8, 1, 65536, 128))
        return [self.case(it, dtype) for it in (*shapes, (33, 8, 8, 130, 65536, 128))]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        shape = (4, 16, 16, 4096, 4096, 128) if device == "cuda" else (1, 4, 4, 512, 512, 64)
        return [self.case(shape, dtype), self.case(shape, dtype, options={"causal": True})]


OP = Attention(attention)
