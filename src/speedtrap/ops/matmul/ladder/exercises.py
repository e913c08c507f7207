"""An exercise for each rung of the GEMM's ladder."""

from pathlib import Path

from speedtrap.core.kernel import Program
from speedtrap.ops.exercise import Exercise, Ladder
from speedtrap.ops.matmul.ladder.kernels import V0_SCHEDULE
from speedtrap.ops.matmul.launch import TMA
from speedtrap.ops.matmul.native import native_program
from speedtrap.toolchains.cuda import CudaLibrary

_HERE = Path(__file__).parent
_SCHEDULE = ("TILE_M", "TILE_N", "TILE_K", "WARP_M", "WARP_N")

_EITHER_CONSUMER = """\
      if constexpr (OVERLAP)
        ring.consume_overlapped(p.steps, sums, first_row, at);
      else
        ring.consume(p.steps, sums, first_row, at);
"""
_PLAIN_CONSUMER = """\
#pragma unroll 1
      for (int step = 0; step < p.steps; ++step, at.advance()) {
        ring.pipeline.wait(at);
        ring.stages[at.stage].multiply(sums, first_row, step);
        wgmma_wait<0>();
        ring.pipeline.release(at.stage);
      }
"""
_V5 = {
    "STAGES": "4",
    _EITHER_CONSUMER: "      ring.consume_overlapped(p.steps, sums, first_row, at);\n",
}


def _persistent(cluster: int) -> dict[str, str]:
    """Rungs 7 and 8, out of the file that they share with rung 9."""
    text = (_HERE / "v7_v8_v9.cu").read_text()
    first, last = "        if constexpr (TMA_STORES)", "      }\n      if (TMA_STORES"
    plain_store = "        store(p, corner, warp / 4 * 64, sums);\n"
    return {
        text[text.index(first) : text.index(last)]: plain_store,
        "      if (TMA_STORES && lane_index() == 0) tma_wait_stores<0>();\n": "",
        "    Patch<T> patches[TMA_STORES ? kConsumerWarps : 1][2];\n": "",
        '#include "ops/matmul/ladder/tma_store.cuh"\n': "",
        **({", CLUSTER": "", " * CLUSTER": ""} if cluster == 1 else {"CLUSTER": str(cluster)}),
        "      shared.pipeline.finish(at);\n": "      shared.pipeline.finish(at);\n"
        * (cluster > 1),
    }


def _on_hopper(rung: str, start: str, task: str, **parts: dict[str, str]) -> Exercise:
    return Exercise(rung, "cuda", f"hopper_{rung}", task, _HERE / start, **parts)


_EXERCISES = [
    Exercise(
        "v0",
        "cpp",
        "cpu_blocked",
        "Each element of c walks down a column of b, and uses one value of every cache line that "
        "it loads. Compute c a tile at a time, so that what has been loaded is used many times. "
        "The goal also packs its tiles and uses vector instructions, so expect to stay behind it.",
        hints={
            "static int64_t items": "Count tiles of c, such as 32 x 64, and not elements.",
            "float sum = 0": "Keep a tile of sums. For each k, add a[row, k] times a row of b.",
        },
    ),
    Exercise(
        "v0",
        "cuda",
        "hopper_v0",
        "Each thread reads a row of a and a column of b from global memory. Let a block copy a "
        "tile of each into shared memory, and multiply them with mma. ops/matmul/ladder/mma.cuh "
        "and ops/matmul/lanes/shared_tile.cuh have the parts.",
        edits={"dtypes=fp32,fp16,bf16": "dtypes=fp16,bf16"},
        hints={"float sum = 0": "Replace this by a loop over tiles of K, for a whole block."},
    ),
    _on_hopper(
        "v1",
        "v0.cu",
        "Let one thread load both tiles by TMA, and let wgmma read them where they land. Include "
        "ops/matmul/ladder/rung.cuh, write a struct that derives from Rung<T, OrderB, 128, 128>, "
        "and hand it to launch_rung.",
        edits=dict(zip(_SCHEDULE, map(str, V0_SCHEDULE), strict=True)),
        hints={
            "fill_both<": "Stage::load replaces these copies, and a Barrier the wait for them.",
            "Fragment of_a": "Stage::multiply and wgmma_wait replace the fragments.",
        },
    ),
    _on_hopper(
        "v2",
        "v1.cu",
        "Keep two stages, and load one while the other is multiplied. Then try 192 rows, with two "
        "blocks on a multiprocessor.",
        hints={
            "Barrier loaded;": "Two stages, each with its barrier.",
            "if (threadIdx.x == 0) {": "Load the first two before the loop, and refill each "
            "stage as soon as it has been read.",
            "loaded.wait(": "A barrier's parity now flips once a lap of the ring.",
        },
    ),
    _on_hopper(
        "v3",
        "v2.cu",
        "Add a warpgroup that does nothing but load, so that the warps that multiply never stop "
        "for each other. native/cuda/pipeline.cuh has a full and an empty barrier for each stage.",
        hints={
            "kStages = 2": "Set kThreads to two warpgroups.",
            "Barrier loaded[": "A Pipeline<kStages> replaces these.",
            "const auto start_loading": "Move this into a loop of the producer's. Its warpgroup "
            "gives registers up with shrink_registers, and the other calls grow_registers.",
            "__syncthreads();  // Every": "Release the stage in place of this barrier.",
        },
    ),
    _on_hopper(
        "v4",
        "v3.cu",
        "Let two consumer warpgroups share a tile of 128 x 256, with four stages and one block on "
        "a multiprocessor. Visit the tiles in bands, so that neighbours find each other's data in "
        "L2.",
        hints={
            "kConsumerWarps = 4": "Eight consumer warps, and one warp for the producer.",
            "row_by_row": "See Rung::in_bands.",
            "grow_registers": "Each warpgroup has 64 rows. Registers need no longer move.",
        },
    ),
    _on_hopper(
        "v5",
        "v4_v5.cu",
        "The tensor cores drain at every wait. Start a stage's products before you wait for those "
        "of the stage before.",
        edits={"STAGES": "4", _EITHER_CONSUMER: _PLAIN_CONSUMER},
        hints={"wgmma_wait<0>": "Let one group stay in flight. Which stage is free then?"},
    ),
    _on_hopper(
        "v6",
        "v4_v5.cu",
        "Grow the tile to 256 x 256, which fits only with sums in fp16: a lower precision class. "
        "Include half_accumulator.cuh and tma_store.cuh of ops/matmul/ladder.",
        edits=_V5 | {"launch_rung<V4>": "launch_rung<V4, fp16>"},
        hints={
            "kConsumerWarps = 8": "Sixteen consumer warps, and room for three stages.",
            "Accumulator<": "A HalfAccumulator, whose pairs store_by_tma writes.",
        },
    ),
    _on_hopper(
        "v7",
        "v4_v5.cu",
        "Keep one block on each multiprocessor and let it take tile after tile, so that its "
        "producer loads the next tile while the consumers write the last.",
        edits=_V5,
        hints={
            "kConsumerWarps = 8": "With kPersistent, only as many blocks start as fit at once.",
            "in_bands": "Both sides loop over the tiles in steps of gridDim.x, and keep their "
            "place in the ring.",
        },
    ),
    _on_hopper(
        "v8",
        "v7_v8_v9.cu",
        "Put two blocks into a cluster. They take tiles that lie one above the other, and each "
        "loads half of b for both by multicast.",
        edits=_persistent(cluster=1),
        hints={
            "struct V7": "Rung and Ring both take the cluster's size.",
            "const unsigned tiles": "p.tiles will count the tiles of clusters.",
            "shared.produce(": "A block must not end while the other can still signal it: see "
            "Pipeline::finish.",
        },
    ),
    _on_hopper(
        "v9",
        "v7_v8_v9.cu",
        "Write the results to shared memory and let TMA take them from there, so that a consumer "
        "goes on to its next tile at once. native/cuda/store.cuh has Patch.",
        edits=_persistent(cluster=2),
        hints={
            "struct Shared": "Two patches for each consumer warp.",
            "store(p, corner": "Fill a patch and send it to p.c, 64 columns at a time. Wait until "
            "a patch has been read before you fill it again, and before the block ends.",
        },
    ),
]


def _program(source: Path) -> Program:
    return native_program(CudaLibrary(source), TMA)


LADDER = Ladder(_EXERCISES, _program)
