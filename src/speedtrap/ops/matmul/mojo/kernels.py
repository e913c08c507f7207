from ctypes import c_int32
from pathlib import Path

from speedtrap.core.dtypes import HALVES
from speedtrap.core.kernel import AMPERE_OR_LATER, HOPPER, Kernel
from speedtrap.library.arguments import stream_of
from speedtrap.ops.matmul.launch import ROW, Needs
from speedtrap.ops.matmul.mojo.programs import MojoProgram
from speedtrap.ops.matmul.schedule import SCHEDULES, TILE_M, Plan, ScheduledProgram
from speedtrap.toolchains import driver
from speedtrap.toolchains.mojo import DTYPE_NAMES, MojoKernel

_HERE = Path(__file__).parent
_HOPPER_FILES = [_HERE / "hopper.mojo"]


def build(defines: dict[str, object]) -> MojoKernel:
    defines = {**defines, "DTYPE": DTYPE_NAMES[str(defines["DTYPE"])]}
    return MojoKernel(_HOPPER_FILES[0], "matmul", ("THREADS", "SHARED_BYTES"), defines)


def launch(kernel: MojoKernel, work: Plan) -> None:
    c = work.matrices[2]
    device = c.get_device()
    driver.enter_device(device)
    box_lines = (TILE_M, 64 if work.b_row_major else work.schedule.tile_n, 64)
    maps = [
        driver.tensor_map(x.data_ptr(), x.shape[0], x.shape[1], x.stride(0), lines)
        for x, lines in zip(work.matrices, box_lines, strict=True)
    ]
    arguments = [*maps, *map(c_int32, work.sizes)]
    kernel.launch(device, work.blocks, arguments, stream_of(c), kernel.constants["SHARED_BYTES"])


KERNELS = [
    Kernel(
        op="matmul",
        name="mojo_naive",
        language="mojo",
        description="One thread an element, global memory only",
        program=MojoProgram(_HERE / "naive.mojo"),
        capability=AMPERE_OR_LATER,
        instructions=("FFMA",),
    ),
    Kernel(
        op="matmul",
        name="mojo_tiled",
        language="mojo",
        description="Shared-memory tiles, filled by asynchronous copies; 8×8 fp32 sums a thread",
        program=MojoProgram(_HERE / "tiled.mojo", needs=Needs(a=(ROW,), b=(ROW,), align=16)),
        capability=AMPERE_OR_LATER,
        parent="mojo_naive",
        instructions=("LDGSTS", "BAR.SYNC", "FFMA"),
    ),
    Kernel(
        op="matmul",
        name="mojo_hopper",
        language="mojo",
        description="Persistent and warp-specialised, with TMA and wgmma",
        program=ScheduledProgram(SCHEDULES, build, launch, _HOPPER_FILES),
        dtypes=HALVES,
        capability=HOPPER,
        rank=10,
        automatic=False,
        parent="mojo_tiled",
        instructions=("HGMMA", "UTMALDG", "UTMASTG"),
    ),
]
