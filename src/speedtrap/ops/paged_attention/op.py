"""paged_attention(q, k_pages, v_pages, page_table, key_lengths): a case has the sizes of one of
`attention`. Its pages are shuffled, and hold as many keys as the option `page` says, or else 16.
What lies past a sequence's length is NaN, and the unused places of the table are -1."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.op import Inputs
from speedtrap.ops.attention import cases, plain
from speedtrap.ops.attention.base import AttentionOp
from speedtrap.ops.attention.call import Call, Options, check_heads
from speedtrap.ops.attention.training import gradients_anew
from speedtrap.ops.inputs import Draw


def paged_attention(
    q: Tensor,
    k_pages: Tensor,
    v_pages: Tensor,
    page_table: Tensor,
    key_lengths: Tensor,
    *,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    kernel: str | None = None,
) -> Tensor:
    """`attention` for decoding, with keys and values in pages of (pages, page, heads, size).

    q is (batch, heads, queries, size). Sequence i has `key_lengths[i]` keys, which fill the pages
    `page_table[i]` in order. Both are integers on the device, and only the pages in use are read.
    """
    inputs = (q, k_pages, v_pages, page_table, key_lengths, causal, scale, window, softcap)
    return OP.call(kernel, *inputs)


class PagedAttention(AttentionOp):
    options = (*AttentionOp.options, "page")
    suites = Path(__file__).with_name("suites.csv")

    def as_call(self, *inputs: Any) -> Call[Any]:
        q, k_pages, v_pages, table, lengths, *options = inputs
        k, v = (x.permute(0, 2, 1, 3) for x in (k_pages, v_pages))
        return Call(q, k, v, Options(*options), page_table=table, key_lengths=lengths)

    def check_more(self, *inputs: Any) -> None:
        check_heads(inputs[0].shape[1], inputs[1].shape[2], "k_pages")
        super().check_more(*inputs)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> Sequence[Tensor | None]:
        """Those of `attention` on the gathered pages."""
        grad, *inputs = values
        of_q, *gathered = gradients_anew(plain.unpaged(self.as_call(*inputs)), grad)
        pages, table = inputs[1], inputs[3].flatten()
        if not pages.numel():
            return [of_q, torch.zeros_like(pages), torch.zeros_like(pages)]
        table = table.clamp(0, pages.shape[0] - 1)  # What is not in use has a gradient of zeros.
        by_place = (x.transpose(1, 2).reshape(-1, *pages.shape[1:]) for x in gathered)
        return [of_q, *(torch.zeros_like(pages).index_add(0, table, x) for x in by_place)]

    def multiply_adds(self, output: Tensor, *inputs: Any) -> int:
        count: int = 2 * output.numel() * inputs[1].shape[1] * inputs[3].shape[1]
        return count

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        draw, page = Draw(seed, device, case.dtype), case.options.get("page", 16)
        q, k, v = cases.make_qkv(case, draw)
        batch, key_heads, keys, size = k.shape
        places = -(-keys // page)
        lengths = torch.tensor(cases.lengths_of(case).keys, dtype=torch.int32, device=device)
        table = torch.randperm(batch * places, generator=draw.generator, device=device)
        table = table.view(batch, places)
        unused = torch.arange(places * page, device=device) >= lengths[:, None]

        def paged(x: Tensor) -> Tensor:
            rows = x.new_empty(batch, places * page, key_heads, size)
            rows[:, :keys] = x.transpose(1, 2)
            rows.masked_fill_(unused[:, :, None, None], torch.nan)
            pages = x.new_empty(batch * places, page, key_heads, size)
            pages[table.flatten()] = rows.view(pages.shape)
            return cases.laid_out(pages, case.layout)

        tensors = cases.laid_out(q, case.layout), paged(k), paged(v)
        table = table.masked_fill(unused[:, ::page], -1).int()
        return (*tensors, table, lengths, *cases.options_of(case.options))

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        of_pages = [
            self.case((4, 4, 2, 1, 333, 64), dtype, options={"page": page, "lengths": "mixed"})
            for page in (1, 7, 64, 512)
        ]
        return [
            it for it in super().check_cases(dtype, device) if it.shape["queries"] < 400
        ] + of_pages

    def huge_cases(self, dtype: str) -> list[Case]:
        return [self.case((33, 8, 8, 1, 65536, 128), dtype)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return [self.case((16, 32, 8, 1, 8192 if device == "cuda" else 256, 128), dtype)]


OP = PagedAttention(paged_attention)
