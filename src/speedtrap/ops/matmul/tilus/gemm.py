"""A persistent Hopper GEMM: one warp feeds a ring of stages by TMA, two warpgroups run wgmma."""

import tilus
from tilus import GlobalTensor, RegisterTensor, SharedTensor, float32, int32, int64, uint32
from tilus.utils import cdiv

from speedtrap.ops.matmul.tilus.panels import (
    accumulator_layout,
    panel_layout,
    panel_of,
    side_by_side_layout,
)

TILE_M = 128


class Ring(tilus.Class):
    """The stages, their barriers, and each thread's place among them."""

    def __init__(self, dtype: str, stages: int, tile_n: int):
        self.stages = stages
        self.a = self.shared_tensor(dtype=getattr(tilus, dtype), shape=[stages, 2, 64, 64])
        self.b = self.shared_tensor(dtype=self.a.dtype, shape=[stages, tile_n // 64, 64, 64])
        self.annotate_layout(self.a, panel_layout(self.a.shape))
        self.annotate_layout(self.b, panel_layout(self.b.shape))
        self.full = self.mbarrier.alloc([1] * stages)
        self.empty = self.mbarrier.alloc([2] * stages)
        self.stage: int32 = 0
        self.lap: uint32 = 0

    def advance(self):
        self.stage = self.stage + 1
        if self.stage == self.stages:
            self.stage = 0
            self.lap = self.lap ^ 1


class Gemm(tilus.Script):
    def __init__(self, dtype: str, tile_n: int, stages: int, group: int, b_row_major: bool):
        super().__init__()
        self.dtype, self.tile_n, self.stages = dtype, tile_n, stages
        self.group, self.b_row_major = group, b_row_major

    def __call__(
        self,
        a_data: ~tilus.uint8,
        b_data: ~tilus.uint8,
        c_data: ~tilus.uint8,
        m: int32,
        n: int32,
        k: int32,
        a_stride: int64,
        b_stride: int64,
        c_stride: int64,
        blocks: int32,
    ):
        self.attrs.blocks = blocks
        self.attrs.warps = 9
        dtype = getattr(tilus, self.dtype)
        a = self.global_view(a_data, dtype=dtype, shape=[m, k], strides=[a_stride, 1])
        b_shape = [k, n] if self.b_row_major else [n, k]
        b = self.global_view(b_data, dtype=dtype, shape=b_shape, strides=[b_stride, 1])
        c = self.global_view(c_data, dtype=dtype, shape=[m, n], strides=[c_stride, 1])
        ring = Ring(self.dtype, self.stages, self.tile_n)
        panels = self.shared_tensor(dtype=dtype, shape=[2, 2, 64, 64])
        self.annotate_layout(panels, panel_layout(panels.shape))
        self.sync()

        tiles: int32 = cdiv(m, TILE_M) * cdiv(n, self.tile_n)
        with self.thread_group(256, 32):
            for tile in range(self.blockIdx.x, tiles, blocks):
                top, left = self.corner(tile, m, n)
                for depth in range(0, k, 64):
                    self.mbarrier.wait(ring.empty[ring.stage], ring.lap ^ 1)
                    self.load(ring, a, b, top, left, depth)
                    ring.advance()
        with self.thread_group(0, 128):
            self.consume(ring, 0, c, panels[0], k, tiles)
        with self.thread_group(128, 128):
            self.consume(ring, 1, c, panels[1], k, tiles)

    def corner(self, tile: int32, m: int32, n: int32):
        """Tiles go down `group` rows before they go across, so those in flight share L2 lines."""
        in_group: int32 = self.group * cdiv(n, self.tile_n)
        first: int32 = tile // in_group * self.group
        rows: int32 = min(cdiv(m, TILE_M) - first, self.group)
        top: int32 = (first + tile % in_group % rows) * TILE_M
        left: int32 = tile % in_group // rows * self.tile_n
        return top, left

    def load(
        self, ring: Ring, a: GlobalTensor, b: GlobalTensor, top: int32, left: int32, depth: int32
    ):
        a_tile, b_tile, arrived = ring.a[ring.stage], ring.b[ring.stage], ring.full[ring.stage]
        with self.single_thread():
            self.mbarrier.arrive_and_expect_tx(arrived, a_tile.nbytes + b_tile.nbytes)
        a_lines = self.reshape_shared(a_tile, [TILE_M, 64])
        self.tma.global_to_shared(src=a, dst=a_lines, offsets=[top, depth], mbarrier=arrived)
        if self.b_row_major:
            for i in self.range(self.tile_n // 64, unroll="all"):
                corner = [depth, left + 64 * i]
                self.tma.global_to_shared(src=b, dst=b_tile[i], offsets=corner, mbarrier=arrived)
        else:
            b_lines = self.reshape_shared(b_tile, [self.tile_n, 64])
            self.tma.global_to_shared(src=b, dst=b_lines, offsets=[left, depth], mbarrier=arrived)

    def multiply(self, ring: Ring, half: int, sums: RegisterTensor):
        a_tile, b_tile = ring.a[ring.stage, half], ring.b[ring.stage]
        self.wgmma.fence()
        if self.b_row_major:
            side_by_side = self.reshape_shared(b_tile.permute((1, 0, 2)), [64, self.tile_n])
            self.annotate_layout(side_by_side, side_by_side_layout(self.tile_n))
            self.wgmma.mma(a_tile, side_by_side, sums)
        else:
            self.wgmma.mma(a_tile, self.reshape_shared(b_tile, [self.tile_n, 64]).transpose(), sums)
        self.wgmma.commit_group()

    def consume(
        self, ring: Ring, half: int, c: GlobalTensor, panels: SharedTensor, k: int32, tiles: int32
    ):
        for tile in range(self.blockIdx.x, tiles, self.gridDim.x):
            sums = self.register_tensor(dtype=float32, shape=[64, self.tile_n], init=0.0)
            self.annotate_layout(sums, accumulator_layout(self.tile_n))
            previous: int32 = 0
            for depth in range(0, k, 64):
                self.mbarrier.wait(ring.full[ring.stage], ring.lap)
                self.multiply(ring, half, sums)
                self.wgmma.wait_group(1)  # The stage before this one has been read.
                if depth > 0:
                    with self.single_thread():
                        self.mbarrier.arrive(ring.empty[previous])
                previous = ring.stage
                ring.advance()
            self.wgmma.wait_group(0)
            with self.single_thread():
                self.mbarrier.arrive(ring.empty[previous])
            top, left = self.corner(tile, c.shape[0], c.shape[1])
            self.store(c, top + 64 * half, left, sums, panels)
        with self.single_warp():
            self.tma.wait_group(0, read=True)

    def store(
        self, c: GlobalTensor, top: int32, left: int32, sums: RegisterTensor, panels: SharedTensor
    ):
        """Rounds 64 columns at a time into one of two panels, which TMA then writes to c."""
        for part in self.range(self.tile_n // 64, unroll="all"):
            with self.single_warp():
                self.tma.wait_group(1, read=True)
            self.sync()
            values = panel_of(sums, part)
            self.annotate_layout(values, accumulator_layout(64))
            self.store_shared(panels[part % 2], self.cast(values, c.dtype))
            self.fence.proxy_async(space="shared")
            self.sync()
            with self.single_warp():
                self.tma.shared_to_global(panels[part % 2], c, offsets=[top, left + 64 * part])
                self.tma.commit_group()


def kernel(DTYPE: str, TILE_N: int, STAGES: int, GROUP: int, CLUSTER: int, B_ROW_MAJOR: int):
    assert CLUSTER == 1
    dtype = {"fp16": "float16", "bf16": "bfloat16"}[DTYPE]
    return Gemm, (dtype, TILE_N, STAGES, GROUP, bool(B_ROW_MAJOR))
