# mypy: allow-untyped-defs, allow-incomplete-defs
"""One program a tile, with plain loads that Triton pipelines. Large products are autotuned."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from speedtrap.ops.matmul.launch import COL, ROW, Needs, as_matmul, order_of
from speedtrap.ops.matmul.triton.order import grouped_tile
from speedtrap.toolchains.triton import TritonUnit


@triton.jit(do_not_specialize=["m"])
def tiled_matmul(
    a, b, c, m, n, k, a_stride, b_stride, c_stride,
    B_BY_ROWS: tl.constexpr, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    row, col = grouped_tile(tl.program_id(0), tl.cdiv(m, TILE_M), tl.cdiv(n, TILE_N), 16)
    rows = row * TILE_M + tl.arange(0, TILE_M)[:, None]
    cols = col * TILE_N + tl.arange(0, TILE_N)[None, :]
    depth = tl.arange(0, TILE_K)
    a += rows.to(tl.int64) * a_stride + depth[None, :]
    if B_BY_ROWS:
        b += depth[:, None].to(tl.int64) * b_stride + cols
    else:
        b += cols.to(tl.int64) * b_stride + depth[:, None]

    sums = tl.zeros((TILE_M, TILE_N), tl.float32)
    for done in range(0, k, TILE_K):
        left = depth < k - done
        a_tile = tl.load(a, (rows < m) & left[None, :], 0.0)
        b_tile = tl.load(b, (cols < n) & left[:, None], 0.0)
        sums = tl.dot(a_tile, b_tile, sums, input_precision="ieee")  # fp32 stays fp32.
        a += TILE_K
        b += TILE_K * b_stride.to(tl.int64) if B_BY_ROWS else TILE_K
    c += rows.to(tl.int64) * c_stride + cols
    tl.store(c, sums.to(c.dtype.element_ty), (rows < m) & (cols < n))


def _config(m: int, n: int, k: int, warps: int, stages: int) -> triton.Config:
    return triton.Config({"TILE_M": m, "TILE_N": n, "TILE_K": k}, warps, stages)


_SMALL = _config(64, 64, 32, 4, 3)
_LARGE = [_config(128, 256, 64, 8, 4), _config(128, 128, 64, 4, 4), _config(64, 128, 64, 4, 5)]
_TUNED_FROM = 1 << 30
"""Multiply-adds. Below this, tuning would cost more than it could ever save."""

_tuned = triton.autotune([*_LARGE, _SMALL], ["m", "n", "k", "B_BY_ROWS"])(tiled_matmul)


def _run(a: Tensor, b: Tensor, c: Tensor) -> None:
    (m, k), n = a.shape, b.shape[1]
    by_rows = order_of(b, 16) == ROW
    arguments = (a, b, c, m, n, k, a.stride(0), b.stride(0 if by_rows else 1), c.stride(0), by_rows)

    def grid(config: dict[str, int]) -> tuple[int]:
        return (triton.cdiv(m, config["TILE_M"]) * triton.cdiv(n, config["TILE_N"]),)

    if a.is_cuda and a.dtype != torch.float32 and m * n * k >= _TUNED_FROM and (n | k) % 16 == 0:
        _tuned[grid](*arguments)
    else:
        tiled_matmul[grid](*arguments, **_SMALL.all_kwargs())


matmul = as_matmul(_run, Needs(a=(ROW,), b=(ROW, COL), align=16))


def units() -> list[TritonUnit]:
    return [
        TritonUnit(
            tiled_matmul,
            dict.fromkeys("abc", dtype),
            {"B_BY_ROWS": by_rows, **config.kwargs},
            {"num_warps": config.num_warps, "num_stages": config.num_stages},
        )
        for dtype, by_rows in (("*bf16", True), ("*fp16", False))
        for config in (*_LARGE, _SMALL)
    ]
