"""One thread for each element of c, reading global memory only."""

from max.gpu import block_idx, thread_idx
from std.math import ceildiv

from matmul_args import DTYPE, MatmulArgs

# One block of THREADS threads is launched for each TILE_M x TILE_N tile of c.
comptime TILE_M = 8
comptime TILE_N = 32
comptime THREADS = TILE_M * TILE_N


def matmul(args: MatmulArgs):
    var tiles_across = ceildiv(args.n, TILE_N)
    var row = block_idx.x // tiles_across * TILE_M + thread_idx.x // TILE_N
    var col = block_idx.x % tiles_across * TILE_N + thread_idx.x % TILE_N
    if row >= args.m or col >= args.n:
        return
    var total = Float32(0)
    for k in range(args.k):
        total += Float32(args.a.at(row, k)[]) * Float32(args.b.at(k, col)[])
    args.c.at(row, col)[] = total.cast[DTYPE]()
