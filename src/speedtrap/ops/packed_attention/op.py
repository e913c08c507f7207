"""packed_attention(q, k, v, q_offsets, k_offsets): a case has the sizes of one of `attention`, and
its `batch` sequences lie end to end. With `lengths=mixed`, a few tokens of NaN follow the last."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.op import Inputs
from speedtrap.ops.attention import cases
from speedtrap.ops.attention.base import AttentionOp, keeps_lse
from speedtrap.ops.attention.call import Call, Options, batch_as_packed, packed_as_batch
from speedtrap.ops.attention.training import WITH_LSE, inputs_of
from speedtrap.ops.inputs import Draw


def packed_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_offsets: Tensor,
    k_offsets: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    kernel: str | None = None,
) -> Tensor:
    """`attention` within each of several sequences, for tensors of (tokens, heads, size).

    Sequence i has the queries from `q_offsets[i]` up to `q_offsets[i + 1]`, and likewise its keys.
    The offsets are integers on the device. Queries outside all sequences give zeros.
    """
    inputs = (q, k, v, q_offsets, k_offsets, causal, scale, window, softcap)
    if keeps_lse(kernel, q, k, v, q_offsets, k_offsets) and q.dim() == k.dim() == v.dim() == 3:
        return batch_as_packed(WITH_LSE.call(kernel, *inputs_of(OP.as_call(*inputs)))[0])
    return OP.call(kernel, *inputs)


class PackedAttention(AttentionOp):
    is_packed = True

    def as_call(self, *inputs: Any) -> Call[Any]:
        q, k, v = map(packed_as_batch, inputs[:3])
        return Call(q, k, v, Options(*inputs[5:]), None, *inputs[3:5])

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        q, k, v = cases.make_qkv(case, Draw(seed, device, case.dtype))
        lengths = cases.lengths_of(case, packed=True)
        spare = 5 * (case.options.get("lengths") == "mixed")

        def packed(x: Tensor, counts: list[int]) -> Tensor:
            rows = [item[:, :count].transpose(0, 1) for item, count in zip(x, counts, strict=True)]
            padding = x.new_full((spare, x.shape[1], x.shape[3]), torch.nan)
            return cases.laid_out(torch.cat([*rows, padding]), case.layout)

        tensors = packed(q, lengths.queries), packed(k, lengths.keys), packed(v, lengths.keys)
        offsets = (torch.tensor([0, *accumulate(it)], dtype=torch.int32) for it in lengths)
        return (*tensors, *(x.to(device) for x in offsets), *cases.options_of(case.options))

    def huge_cases(self, dtype: str) -> list[Case]:
        return [self.case((4100, 64, 1, 64, 2, 128), dtype)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        shape = (8, 16, 16, 4096, 4096, 128) if device == "cuda" else (4, 4, 4, 256, 256, 64)
        return [self.case(shape, dtype, options={"causal": True, "lengths": "mixed"})]


OP = PackedAttention(packed_attention)
