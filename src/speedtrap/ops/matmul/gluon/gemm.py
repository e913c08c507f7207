"""A persistent Hopper GEMM: one warp feeds a ring of stages by TMA, two warpgroups run wgmma."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

TILE_M = gl.constexpr(128)


@gluon.jit
def corner(tile, m, n, TILE_N: gl.constexpr, GROUP: gl.constexpr):
    """Tiles go down GROUP rows before they go across, so that those in flight share L2 lines."""
    in_group = GROUP * gl.cdiv(n, TILE_N)
    first = tile // in_group * GROUP
    rows = gl.minimum(gl.cdiv(m, TILE_M) - first, GROUP)
    return (first + tile % in_group % rows) * TILE_M, tile % in_group // rows * TILE_N


@gluon.jit
def advance(stage, lap, STAGES: gl.constexpr):
    wraps = stage + 1 == STAGES
    return gl.where(wraps, 0, stage + 1), gl.where(wraps, lap ^ 1, lap)


@gluon.jit
def release_previous(empty, stage, wanted):
    mbarrier.arrive(empty.index(gl.where(stage == 0, empty.shape[0], stage) - 1), pred=wanted)


@gluon.jit
def produce(a, b, ring, sizes, TILE_N: gl.constexpr, GROUP: gl.constexpr, B_ROW: gl.constexpr):
    a_tiles, b_tiles, full, empty = ring
    m, n, k, tiles = sizes
    stage, lap = 0, 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        top, left = corner(tile, m, n, TILE_N, GROUP)
        for depth in range(0, k, 64):
            mbarrier.wait(empty.index(stage), lap ^ 1)
            arrived = full.index(stage)
            mbarrier.expect(arrived, 2 * 64 * (TILE_M + TILE_N))
            for half in gl.static_range(2):
                a_tile = a_tiles.index(2 * stage + half)
                tma.async_copy_global_to_shared(a, [top + 64 * half, depth], arrived, a_tile)
            if B_ROW:
                tma.async_copy_global_to_shared(b, [depth, left], arrived, b_tiles.index(stage))
            else:
                tma.async_copy_global_to_shared(b, [left, depth], arrived, b_tiles.index(stage))
            stage, lap = advance(stage, lap, full.shape[0])


@gluon.jit
def halves(x):
    return x.reshape(x.shape[0], 2, x.shape[1] // 2).permute(0, 2, 1).split()


@gluon.jit
def store(c, top, left, sums, panels, HALF: gl.constexpr):
    """Rounds 64 columns at a time into one of two panels, which TMA then writes to c."""
    parts = halves(sums.to(c.dtype))
    if sums.shape[1] == 256:
        parts = halves(parts[0]) + halves(parts[1])
    for part in gl.static_range(len(parts)):
        panel = panels.index(2 * HALF + part % 2)
        tma.store_wait(1)
        gl.thread_barrier()
        panel.store(parts[part])
        hopper.fence_async_shared()
        gl.thread_barrier()
        tma.async_copy_shared_to_global(c, [top, left + 64 * part], panel)


@gluon.jit
def consume(
    c,
    panels,
    ring,
    sizes,
    TILE_N: gl.constexpr,
    GROUP: gl.constexpr,
    B_ROW: gl.constexpr,
    HALF: gl.constexpr,
):
    a_tiles, b_tiles, full, empty = ring
    m, n, k, tiles = sizes
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, TILE_N, 16])
    stage, lap = 0, 0
    for tile in range(gl.program_id(0), tiles, gl.num_programs(0)):
        sums = hopper.warpgroup_mma_init(gl.zeros((64, TILE_N), gl.float32, layout))
        for depth in range(0, k, 64):
            mbarrier.wait(full.index(stage), lap)
            a_tile, b_tile = a_tiles.index(2 * stage + HALF), b_tiles.index(stage)
            if not B_ROW:
                b_tile = b_tile.permute((1, 0))
            sums = hopper.warpgroup_mma(a_tile, b_tile, sums, is_async=True)
            # The stage before this one has then been read.
            sums = hopper.warpgroup_mma_init(hopper.warpgroup_mma_wait(1, deps=(sums,)))
            release_previous(empty, stage, depth > 0)
            stage, lap = advance(stage, lap, full.shape[0])
        result = hopper.warpgroup_mma_wait(0, deps=(sums,))
        release_previous(empty, stage, True)
        top, left = corner(tile, m, n, TILE_N, GROUP)
        store(c, top + 64 * HALF, left, result, panels, HALF)
    tma.store_wait(0)


@gluon.jit(do_not_specialize=["m", "n", "k"])
def gemm(
    a,
    b,
    c,
    m,
    n,
    k,
    TILE_N: gl.constexpr,
    STAGES: gl.constexpr,
    GROUP: gl.constexpr,
    B_ROW: gl.constexpr,
):
    a_tiles = gl.allocate_shared_memory(a.dtype, [2 * STAGES, 64, 64], a.layout)
    b_shape: gl.constexpr = [STAGES, b.block_shape[0], b.block_shape[1]]
    b_tiles = gl.allocate_shared_memory(b.dtype, b_shape, b.layout)
    panels = gl.allocate_shared_memory(c.dtype, [4, 64, 64], c.layout)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 2)
    hopper.fence_async_shared()
    ring = (a_tiles, b_tiles, full, empty)
    sizes = (m, n, k, gl.cdiv(m, TILE_M) * gl.cdiv(n, TILE_N))
    gl.warp_specialize(
        [
            (consume, (c, panels, ring, sizes, TILE_N, GROUP, B_ROW, gl.constexpr(0))),
            (consume, (c, panels, ring, sizes, TILE_N, GROUP, B_ROW, gl.constexpr(1))),
            (produce, (a, b, ring, sizes, TILE_N, GROUP, B_ROW)),
        ],
        [4, 1],
        [232, 40],
    )
