"""A persistent Hopper GEMM: one warp feeds a ring of stages by TMA, two warpgroups run wgmma."""

from layout.tma_async import SharedMemBarrier
from max.gpu import MAX_THREADS_PER_BLOCK_METADATA, block_idx, grid_dim, thread_idx
from max.gpu.compute.mma import (
    WGMMADescriptor,
    st_matrix,
    wgmma_async,
    wgmma_commit_group_sync,
    wgmma_fence_aligned,
    wgmma_wait_group_sync,
)
from max.gpu.host.nvidia.tma import TensorMapSwizzle, TMADescriptor
from max.gpu.intrinsics import warpgroup_reg_alloc, warpgroup_reg_dealloc
from max.gpu.memory import (
    AddressSpace,
    cp_async_bulk_tensor_global_shared_cta,
    cp_async_bulk_tensor_shared_cluster_global,
    external_memory,
    fence_async_view_proxy,
    fence_mbarrier_init,
)
from max.gpu.sync import (
    barrier,
    cp_async_bulk_commit_group,
    cp_async_bulk_wait_group,
    named_barrier,
)
from std.math import ceildiv
from std.memory import bitcast
from std.sys import get_defined_int
from std.utils import Index, StaticTuple

from matmul_args import DTYPE

comptime TILE_M = 128
comptime TILE_N = get_defined_int["TILE_N"]()
comptime STAGES = get_defined_int["STAGES"]()
comptime GROUP = get_defined_int["GROUP"]()
comptime B_ROW_MAJOR = get_defined_int["B_ROW_MAJOR"]() == 1
comptime THREADS = 384

# Shared memory is made of panels, each 64 swizzled lines of 64 elements: what one TMA copy moves.
# A stage is two panels of a and then those of b. Each consumer has two more to store c through.
comptime PANEL = 64 * 64
comptime STAGE = (TILE_M + TILE_N) * 64
comptime ELEMENTS = STAGES * STAGE + 4 * PANEL
comptime SHARED_BYTES = 2 * ELEMENTS + 16 * STAGES

comptime Shared = Pointer[Scalar[DTYPE], MutUntrackedOrigin, address_space=AddressSpace.SHARED]
comptime Barrier = Pointer[SharedMemBarrier, MutUntrackedOrigin, address_space=AddressSpace.SHARED]
comptime Sums = StaticTuple[Float32, TILE_N // 2]


struct Ring(TrivialRegisterPassable):
    """One role's place in the ring of stages."""

    var memory: Shared
    var stage: Int
    var lap: UInt32

    def __init__(out self, memory: Shared):
        self.memory = memory
        self.stage = 0
        self.lap = 0

    def tiles(self) -> Shared:
        return self.memory.unsafe_offset(self.stage * STAGE)

    def full(self) -> Barrier:
        var first = self.memory.unsafe_offset(ELEMENTS).unsafe_bitcast[SharedMemBarrier]()
        return first.unsafe_offset(self.stage)

    def empty(self) -> Barrier:
        return self.full().unsafe_offset(STAGES)

    def advance(mut self):
        self.stage += 1
        if self.stage == STAGES:
            self.stage = 0
            self.lap ^= 1


def corner(tile: Int32, m: Int32, n: Int32) -> Tuple[Int, Int]:
    """Tiles go down GROUP rows before they go across, so that those in flight share L2 lines."""
    var in_group = Int32(GROUP) * ceildiv(n, Int32(TILE_N))
    var first = tile // in_group * Int32(GROUP)
    var rows = min(ceildiv(m, Int32(TILE_M)) - first, Int32(GROUP))
    return Int(first + tile % in_group % rows) * TILE_M, Int(tile % in_group // rows) * TILE_N


@always_inline
def load(ring: Ring, panel: Int, map: TMADescriptor, x: Int, line: Int):
    var to = ring.tiles().unsafe_offset(panel * PANEL)
    var descriptor = Pointer(to=map).unsafe_bitcast[NoneType]()
    cp_async_bulk_tensor_shared_cluster_global(to, descriptor, ring.full(), Index(x, line))


@always_inline
def multiply(tiles: Shared, half: Int, mut sums: Sums):
    """Issues the four wgmma of one stage. Descriptors count in units of 16 bytes."""
    comptime describe = WGMMADescriptor[DTYPE].create[64, 512, TensorMapSwizzle.SWIZZLE_128B]
    var a = describe(tiles.unsafe_offset(half * PANEL))
    var b = describe(tiles.unsafe_offset(2 * PANEL))
    comptime order = StaticString("row") if B_ROW_MAJOR else StaticString("col")
    wgmma_fence_aligned()
    comptime for i in range(4):
        sums = wgmma_async[64, TILE_N, 16, a_type=DTYPE, b_type=DTYPE, layout_b=order](
            a + 32 * i, b + (2048 if B_ROW_MAJOR else 32) * i, sums
        )
    wgmma_commit_group_sync()


@always_inline
def store(c: TMADescriptor, top: Int, left: Int, sums: Sums, panels: Shared, half: Int):
    """Rounds 64 columns at a time into one of two panels, which TMA then writes to c."""
    var thread = thread_idx.x % 128
    var line = thread // 32 * 16 + thread % 16
    comptime for part in range(TILE_N // 64):
        var panel = panels.unsafe_offset(part % 2 * PANEL)
        if thread == 0:
            cp_async_bulk_wait_group[1]()
        named_barrier[128](Int32(1 + half))
        comptime for i in range(4):
            var values = SIMD[DType.float32, 8]()
            comptime for j in range(8):
                values[j] = sums[32 * part + 8 * i + j]
            var chunk = (2 * i + thread % 32 // 16) ^ (line % 8)
            var packed = bitcast[DType.float32, 4](values.cast[DTYPE]())
            st_matrix[4](panel.unsafe_offset(line * 64 + chunk * 8), packed)
        fence_async_view_proxy()
        named_barrier[128](Int32(1 + half))
        if thread == 0:
            var descriptor = Pointer(to=c).unsafe_bitcast[NoneType]()
            cp_async_bulk_tensor_global_shared_cta(panel, descriptor, Index(left + 64 * part, top))
            cp_async_bulk_commit_group()


@__llvm_metadata(MAX_THREADS_PER_BLOCK_METADATA=StaticTuple[Int32, 1](Int32(THREADS)))
@__llvm_metadata(`nvvm.minctasm`=SIMDLength(1))
@__llvm_arg_metadata(a, `nvvm.grid_constant`)
@__llvm_arg_metadata(b, `nvvm.grid_constant`)
@__llvm_arg_metadata(c, `nvvm.grid_constant`)
def matmul(a: TMADescriptor, b: TMADescriptor, c: TMADescriptor, m: Int32, n: Int32, k: Int32):
    var memory = external_memory[Scalar[DTYPE], address_space=AddressSpace.SHARED, alignment=1024]()
    var ring = Ring(memory)
    if thread_idx.x < STAGES:
        ring.full().unsafe_offset(thread_idx.x)[].init(1)
        ring.empty().unsafe_offset(thread_idx.x)[].init(8)  # One arrival a consumer warp.
        fence_mbarrier_init()
    barrier()
    var tiles = Int(ceildiv(m, Int32(TILE_M)) * ceildiv(n, Int32(TILE_N)))

    if thread_idx.x >= 256:
        warpgroup_reg_dealloc[40]()
        if thread_idx.x == 256:
            for tile in range(block_idx.x, tiles, grid_dim.x):
                var top, left = corner(Int32(tile), m, n)
                for depth in range(0, Int(k), 64):
                    ring.empty()[].wait(ring.lap ^ 1)
                    ring.full()[].expect_bytes(Int32(2 * STAGE))
                    load(ring, 0, a, depth, top)
                    comptime if B_ROW_MAJOR:
                        comptime for i in range(TILE_N // 64):
                            load(ring, 2 + i, b, left + 64 * i, depth)
                    else:
                        load(ring, 2, b, depth, left)
                    ring.advance()
    else:
        warpgroup_reg_alloc[232]()
        var half = thread_idx.x // 128
        var panels = memory.unsafe_offset(STAGES * STAGE + 2 * half * PANEL)
        for tile in range(block_idx.x, tiles, grid_dim.x):
            var sums = Sums(fill=0)
            var previous = ring.empty()
            for depth in range(0, Int(k), 64):
                ring.full()[].wait(ring.lap)
                multiply(ring.tiles(), half, sums)
                wgmma_wait_group_sync[1]()  # The stage before this one has been read.
                if depth > 0 and thread_idx.x % 32 == 0:
                    _ = previous[].arrive()
                previous = ring.empty()
                ring.advance()
            wgmma_wait_group_sync[0]()
            if thread_idx.x % 32 == 0:
                _ = previous[].arrive()
            var top, left = corner(Int32(tile), m, n)
            store(c, top + 64 * half, left, sums, panels, half)
        cp_async_bulk_wait_group[0]()
