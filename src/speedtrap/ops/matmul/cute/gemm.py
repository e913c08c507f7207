"""A persistent Hopper GEMM: one warp feeds a ring of stages by TMA, two warpgroups run wgmma.

The blocks of a cluster lie one above the other, and each fetches its share of b for all.
"""

import cutlass
from cuda.bindings.driver import CUstream
from cutlass import Float32, Int32, Int64, cute, pipeline
from cutlass.cute.nvgpu import cpasync, warp, warpgroup
from cutlass.cute.runtime import make_fake_stream, make_ptr
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum
from cutlass.utils import hopper_helpers

TILE_M = 128
C_TILE = (TILE_M, 64)


class Gemm:
    def __init__(self, dtype, tile_n, stages, group, cluster, b_row_major):
        self.dtype, self.tile_n, self.stages = dtype, tile_n, stages
        self.group, self.cluster, self.b_row_major = group, cluster, b_row_major

    @cute.jit
    def __call__(
        self,
        a_data: cute.Pointer,
        b_data: cute.Pointer,
        c_data: cute.Pointer,
        m: Int32,
        n: Int32,
        k: Int32,
        a_stride: Int64,
        b_stride: Int64,
        c_stride: Int64,
        blocks: Int32,
        stream: CUstream,
    ):
        b_strides = (1, b_stride) if cutlass.const_expr(self.b_row_major) else (b_stride, 1)
        a = cute.make_tensor(a_data, cute.make_layout((m, k), stride=(a_stride, 1)))
        b = cute.make_tensor(b_data, cute.make_layout((n, k), stride=b_strides))
        c = cute.make_tensor(c_data, cute.make_layout((m, n), stride=(c_stride, 1)))
        a_order, b_order = LayoutEnum.from_tensor(a), LayoutEnum.from_tensor(b)
        tile = (TILE_M, self.tile_n, 64)
        a_layout = hopper_helpers.make_smem_layout_a(a_order, tile, self.dtype, self.stages)
        b_layout = hopper_helpers.make_smem_layout_b(b_order, tile, self.dtype, self.stages)
        c_layout = hopper_helpers.make_smem_layout_epi(self.dtype, a_order, C_TILE, 2)
        majors = (a_order.sm90_mma_major_mode(), b_order.sm90_mma_major_mode())
        mma = hopper_helpers.make_trivial_tiled_mma(
            self.dtype, self.dtype, *majors, Float32, (2, 1, 1), (64, self.tile_n)
        )
        load, store = cpasync.CopyBulkTensorTileG2SOp(), cpasync.CopyBulkTensorTileS2GOp()
        shared = cutlass.const_expr(self.cluster > 1)
        load_b = cpasync.CopyBulkTensorTileG2SMulticastOp() if shared else load
        one = (None, None, 0)
        a_copy, a = cpasync.make_tiled_tma_atom(load, a, cute.slice_(a_layout, one), (TILE_M, 64))
        b_copy, b = cpasync.make_tiled_tma_atom(
            load_b, b, cute.slice_(b_layout, one), (self.tile_n, 64), num_multicast=self.cluster
        )
        c_copy, c = cpasync.make_tiled_tma_atom(store, c, cute.slice_(c_layout, one), C_TILE)
        self.gemm(
            a, b, c, a_copy, b_copy, c_copy, a_layout, b_layout, c_layout, mma, m, n, k
        ).launch(
            grid=(blocks, 1, 1),
            block=(384, 1, 1),
            cluster=(self.cluster, 1, 1),
            min_blocks_per_mp=1,
            stream=stream,
        )

    def place(self, index, down, across, rank):
        """Tiles go down `group` rows before they go across, so those in flight share L2 lines."""
        group = self.group // self.cluster
        first = index // (group * across) * group
        within, rows = index % (group * across), cutlass.min(down - first, group)
        return (first + within % rows) * self.cluster + rank, within // rows

    @cute.kernel
    def gemm(self, a, b, c, a_copy, b_copy, c_copy, a_layout, b_layout, c_layout, mma, m, n, k):
        thread, block = cute.arch.thread_idx()[0], cute.arch.block_idx()[0]
        warp_index = cute.arch.make_warp_uniform(cute.arch.warp_idx())
        memory = SmemAllocator()
        a_tiles = memory.allocate_tensor(self.dtype, a_layout.outer, 1024, a_layout.inner)
        b_tiles = memory.allocate_tensor(self.dtype, b_layout.outer, 1024, b_layout.inner)
        c_tiles = memory.allocate_tensor(self.dtype, c_layout.outer, 1024, c_layout.inner)
        ring = pipeline.PipelineTmaAsync.create(
            barrier_storage=memory.allocate_array(Int64, 2 * self.stages),
            num_stages=self.stages,
            producer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread),
            consumer_group=pipeline.CooperativeGroup(pipeline.Agent.Thread, 8 * self.cluster),
            tx_count=2 * 64 * (TILE_M + self.tile_n),
            cta_layout_vmnk=cute.make_layout((1, self.cluster, 1, 1)),
        )
        down = cute.ceil_div(m, TILE_M * self.cluster)
        across, steps = cute.ceil_div(n, self.tile_n), cute.ceil_div(k, 64)
        rank, first = block % self.cluster, block // self.cluster
        stride = cute.arch.grid_dim()[0] // self.cluster

        if warp_index >= 8:
            cute.arch.setmaxregister_decrease(40)
            if warp_index == 8:
                a_to, a_from = boxes(a_copy, a_tiles, a, (TILE_M, 64))
                b_to, b_from = boxes(b_copy, b_tiles, b, (self.tile_n, 64), rank, self.cluster)
                everyone = cutlass.Int16(2**self.cluster - 1) if self.cluster > 1 else None
                at = pipeline.make_pipeline_state(pipeline.PipelineUserType.Producer, self.stages)
                for index in range(first, down * across, stride):
                    row, col = self.place(index, down, across, rank)
                    for step in cutlass.range(steps, unroll=1):
                        ring.producer_acquire(at)
                        arrived = ring.producer_get_barrier(at)
                        a_box, b_box = a_from[None, row, step], b_from[None, col, step]
                        cute.copy(a_copy, a_box, a_to[None, at.index], tma_bar_ptr=arrived)
                        cute.copy(
                            b_copy,
                            b_box,
                            b_to[None, at.index],
                            tma_bar_ptr=arrived,
                            mcast_mask=everyone,
                        )
                        at.advance()
                ring.producer_tail(at)  # Other blocks signal this one's barriers to the end.
        else:
            cute.arch.setmaxregister_increase(232)
            mine = mma.get_slice(warp_index // 4 * 128)
            a_parts = mma.make_fragment_A(mine.partition_A(a_tiles))
            b_parts = mma.make_fragment_B(mine.partition_B(b_tiles))
            sums = cute.make_rmem_tensor(mma.partition_shape_C((TILE_M, self.tile_n)), Float32)
            at = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, self.stages)
            done = pipeline.make_pipeline_state(pipeline.PipelineUserType.Consumer, self.stages)
            for index in range(first, down * across, stride):
                for step in cutlass.range(steps, unroll=1):
                    ring.consumer_wait(at)
                    warpgroup.fence()
                    for i in cutlass.range_constexpr(4):
                        mma.set(warpgroup.Field.ACCUMULATE, step + i > 0)
                        part = (None, None, i, at.index)
                        cute.gemm(mma, sums, a_parts[part], b_parts[part], sums)
                    warpgroup.commit_group()
                    warpgroup.wait_group(1)  # The stage before this one has been read.
                    if step > 0:
                        ring.consumer_release(done)
                        done.advance()
                    at.advance()
                warpgroup.wait_group(0)
                ring.consumer_release(done)
                done.advance()
                row, col = self.place(index, down, across, rank)
                self.store(c, c_copy, c_tiles, mma, sums, row, col, thread, warp_index)
            cute.arch.cp_async_bulk_wait_group(0, read=True)

    @cute.jit
    def store(self, c, c_copy, c_tiles, mma, sums, row, col, thread, warp_index):
        """Rounds 64 columns at a time into one of two tiles, which TMA then writes to c."""
        atom = cute.make_copy_atom(warp.StMatrix8x8x16bOp(False, 4), self.dtype)
        to_shared = cute.make_tiled_copy_S(atom, cute.make_tiled_copy_C_atom(atom, mma))
        places = to_shared.get_slice(thread).partition_D(c_tiles)
        values = cute.make_rmem_tensor(places[None, None, None, 0].shape, Float32)
        rounded = cute.make_rmem_tensor(values.shape, self.dtype)
        c_from, c_to = boxes(c_copy, c_tiles, c, C_TILE)
        parts = self.tile_n // 64
        for part in cutlass.range_constexpr(parts):
            for i in cutlass.range_constexpr(32):
                values[i] = sums[32 * part + i]
            rounded.store(values.load().to(self.dtype))
            if warp_index == 0:
                cute.arch.cp_async_bulk_wait_group(1, read=True)
            cute.arch.barrier(barrier_id=1, number_of_threads=256)
            cute.copy(to_shared, rounded, places[None, None, None, part % 2])
            cute.arch.fence_view_async_shared()
            cute.arch.barrier(barrier_id=1, number_of_threads=256)
            if warp_index == 0:
                cute.copy(c_copy, c_from[None, part % 2], c_to[None, row, col * parts + part])
                cute.arch.cp_async_bulk_commit_group()


def boxes(copy, tiles, matrix, shape, rank=0, sharers=1):
    """The ends of a TMA copy: in shared memory by stage, and in the matrix by row and column."""
    every_tile = cute.local_tile(matrix, shape, (None, None))
    ends = (cute.group_modes(tiles, 0, 2), cute.group_modes(every_tile, 0, 2))
    return cpasync.tma_partition(copy, rank, cute.make_layout(sharers), *ends)


def kernel(DTYPE: str, TILE_N: int, STAGES: int, GROUP: int, CLUSTER: int, B_ROW_MAJOR: int):
    dtype = {"fp16": cutlass.Float16, "bf16": cutlass.BFloat16}[DTYPE]
    pointer = make_ptr(dtype, 0, cutlass.AddressSpace.gmem, assumed_align=16)
    examples = [*[pointer] * 3, *[Int32(1)] * 3, *[Int64(1)] * 3, Int32(1), make_fake_stream()]
    return Gemm(dtype, TILE_N, STAGES, GROUP, CLUSTER, bool(B_ROW_MAJOR)), examples
