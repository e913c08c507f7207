"""A plain Triton matmul with small, untuned tiles: a starting point for mutate.py."""

import torch
import triton
import triton.language as tl

ROWS = 64  # choices: 64 128 256
COLUMNS = 64  # choices: 64 128 256
DEPTH = 32  # choices: 32 64 128
STAGES = 2  # choices: 2 3 4


@triton.jit
def product(a, b, c, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    depth = tl.arange(0, DEPTH)
    a += rows * k + depth[None, :]
    b += depth[:, None] * n + columns
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(k // DEPTH):
        total = tl.dot(tl.load(a), tl.load(b), total)
        a += DEPTH
        b += DEPTH * n
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty))


def matmul(a, b):
    if a.dim() != 2 or b.dim() != 2 or a.dtype == torch.float32:
        raise NotImplementedError("takes two matrices of 16-bit values")
    (m, k), n = a.shape, b.shape[1]
    if not m * n * k or m % ROWS or n % COLUMNS or k % DEPTH:
        raise NotImplementedError("takes whole tiles only")
    c = a.new_empty(m, n)
    warps = 8 if ROWS * COLUMNS > 128 * 128 else 4
    launch = product[m // ROWS, n // COLUMNS]
    sizes = n, k, ROWS, COLUMNS, DEPTH
    launch(a.contiguous(), b.contiguous(), c, *sizes, num_warps=warps, num_stages=STAGES)
    return c
