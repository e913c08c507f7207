# mypy: allow-untyped-defs, allow-incomplete-defs
"""One program a multiprocessor, which loads and stores by TMA and works through many tiles."""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from speedtrap.ops.matmul.launch import ROW, TMA, as_matmul, order_of
from speedtrap.ops.matmul.triton.order import grouped_tile
from speedtrap.toolchains import driver
from speedtrap.toolchains.triton import TritonUnit

_TILE_K = 64
_TILINGS = ((128, 256, 8, 4), (128, 128, 4, 5), (64, 128, 4, 6))
"""Rows, columns, warps and stages, from the most efficient to the smallest."""


@triton.jit(do_not_specialize=["rows", "cols", "steps"])
def persistent_matmul(
    a, b, c, rows, cols, steps,
    B_BY_ROWS: tl.constexpr, TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr,
):  # fmt: skip
    # Flattening the two loops lets the next tile's loads start under this tile's stores.
    for tile in tl.range(tl.program_id(0), rows * cols, tl.num_programs(0), flatten=True):
        row, col = grouped_tile(tile, rows, cols, 16)
        sums = tl.zeros((TILE_M, TILE_N), tl.float32)
        for step in range(steps):
            a_tile = a.load([row * TILE_M, step * TILE_K])
            if B_BY_ROWS:
                b_tile = b.load([step * TILE_K, col * TILE_N])
            else:
                b_tile = b.load([col * TILE_N, step * TILE_K]).T
            sums = tl.dot(a_tile, b_tile, sums)
        # Storing in halves needs half the shared memory, which makes room for one more stage.
        left, right = sums.to(c.dtype).reshape(TILE_M, 2, TILE_N // 2).permute(0, 2, 1).split()
        c.store([row * TILE_M, col * TILE_N], left)
        c.store([row * TILE_M, col * TILE_N + TILE_N // 2], right)


@cache
def _multiprocessors(device: int) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def _blocks(tile_m: int, tile_n: int, by_rows: bool) -> list[list[int]]:
    of_b = [_TILE_K, tile_n] if by_rows else [tile_n, _TILE_K]
    return [[tile_m, _TILE_K], of_b, [tile_m, tile_n // 2]]


def _run(a: Tensor, b: Tensor, c: Tensor) -> None:
    (m, k), n, programs = a.shape, b.shape[1], _multiprocessors(a.get_device())
    filling = (it for it in _TILINGS if m * n >= 0.7 * programs * it[0] * it[1])
    tile_m, tile_n, warps, stages = next(filling, _TILINGS[-1])
    by_rows = order_of(b, 16) == ROW
    tensors = (a, b if by_rows else b.T, c)
    descriptors = map(TensorDescriptor.from_tensor, tensors, _blocks(tile_m, tile_n, by_rows))
    driver.enter_device(c.get_device())  # Encoding a descriptor needs a context.
    rows, cols = triton.cdiv(m, tile_m), triton.cdiv(n, tile_n)
    persistent_matmul[(min(programs, rows * cols),)](
        *descriptors,
        *(rows, cols, triton.cdiv(k, _TILE_K), by_rows, tile_m, tile_n, _TILE_K),
        num_warps=warps,
        num_stages=stages,
    )


matmul = as_matmul(_run, TMA)


def units() -> list[TritonUnit]:
    return [
        TritonUnit(
            persistent_matmul,
            {
                name: f"tensordesc<{dtype}{block}>"
                for name, block in zip("abc", _blocks(m, n, by_rows), strict=True)
            },
            {"B_BY_ROWS": by_rows, "TILE_M": m, "TILE_N": n, "TILE_K": _TILE_K},
            {"num_warps": warps, "num_stages": stages},
        )
        for dtype, by_rows in (("bf16", True), ("fp16", False))
        for m, n, warps, stages in _TILINGS
    ]
