"""Tiles in shared memory: the next pair is copied asynchronously while this one is multiplied.

Each thread keeps 8 x 8 sums in fp32 registers. No tensor cores, so fp32 stays fp32.
"""

from max.gpu import MAX_THREADS_PER_BLOCK_METADATA, block_idx, thread_idx
from max.gpu.memory import AddressSpace, async_copy, async_copy_commit_group, async_copy_wait_group
from max.gpu.sync import barrier
from std.math import ceildiv
from std.memory import stack_allocation
from std.sys import size_of
from std.utils import StaticTuple

from matmul_args import DTYPE, MatmulArgs, Matrix

comptime TILE_M = 128
comptime TILE_N = 128
comptime THREADS = 256

comptime ITEM = size_of[DTYPE]()
comptime CHUNK = 16 // ITEM  # Elements in one copy.
comptime TILE_K = 4 * CHUNK
comptime TILE = TILE_M * TILE_K  # Elements in a tile of a, and in one of b.

comptime Shared = Pointer[Scalar[DTYPE], MutUntrackedOrigin, address_space=AddressSpace.SHARED]


@always_inline
def fetch[width: Int](tile: Shared, x: Matrix, top: Int, left: Int, rows: Int, cols: Int):
    """Starts copying a tile `width` wide. What lies outside x, of `rows` x `cols`, becomes zero."""
    comptime for turn in range(TILE // CHUNK // THREADS):
        var offset = (turn * THREADS + thread_idx.x) * CHUNK
        var row = top + offset // width
        var col = left + offset % width
        var inside = min(max(cols - col, 0), CHUNK) if row < rows else 0
        var source = x.at(row, col) if inside else x.data
        async_copy[16, fill=Scalar[DTYPE](0)](
            source.unsafe_address_space_cast[AddressSpace.GLOBAL](),
            tile.unsafe_offset(offset),
            Int32(inside * ITEM),
        )


@always_inline
def four(tile: Shared, offset: Int) -> SIMD[DType.float32, 4]:
    return tile.unsafe_load[width=4, alignment=4 * ITEM](offset).cast[DType.float32]()


@__llvm_metadata(MAX_THREADS_PER_BLOCK_METADATA=StaticTuple[Int32, 1](Int32(THREADS)))
def matmul(args: MatmulArgs):
    var a_tiles = stack_allocation[2 * TILE, DTYPE, 16, AddressSpace.SHARED]()
    var b_tiles = stack_allocation[2 * TILE, DTYPE, 16, AddressSpace.SHARED]()
    var tiles_across = ceildiv(args.n, TILE_N)
    var top = block_idx.x // tiles_across * TILE_M
    var left = block_idx.x % tiles_across * TILE_N
    # This thread has every 16th row from y, and two runs of four columns, from x and x + 64.
    var y = thread_idx.x // 16
    var x = thread_idx.x % 16 * 4
    var sums = StaticTuple[SIMD[DType.float32, 8], 8](fill=0)

    for step in range(-1, ceildiv(args.k, TILE_K)):
        async_copy_wait_group(0)
        barrier()  # This step's tiles have come, and the last step's are done with.
        var k = (step + 1) * TILE_K
        if k < args.k:
            var spare = (step + 1) % 2 * TILE
            fetch[TILE_K](a_tiles.unsafe_offset(spare), args.a, top, k, args.m, args.k)
            fetch[TILE_N](b_tiles.unsafe_offset(spare), args.b, k, left, args.k, args.n)
            async_copy_commit_group()
        if step < 0:
            continue
        var a_tile = a_tiles.unsafe_offset(step % 2 * TILE + y * TILE_K)
        var b_tile = b_tiles.unsafe_offset(step % 2 * TILE + x)
        comptime for depth in range(0, TILE_K, 4):
            var a = StaticTuple[SIMD[DType.float32, 4], 8]()
            comptime for i in range(8):
                a[i] = four(a_tile, 16 * i * TILE_K + depth)
            comptime for d in range(4):
                comptime line = (depth + d) * TILE_N
                var b = rebind[SIMD[DType.float32, 8]](
                    four(b_tile, line).join(four(b_tile, line + 64))
                )
                comptime for i in range(8):
                    sums[i] += a[i][d] * b

    comptime for i in range(8):
        comptime for j in range(8):
            var row = top + y + 16 * i
            var col = left + x + j // 4 * 64 + j % 4
            if row < args.m and col < args.n:
                args.c.at(row, col)[] = sums[i][j].cast[DTYPE]()
