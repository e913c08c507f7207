from functools import partial
from pathlib import Path

from speedtrap.core.dtypes import HALVES
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.schedule import Schedule, ScheduledProgram, launch_generated
from speedtrap.toolchains.cute import CuteLibrary

_FILES = [Path(__file__).with_name("gemm.py")]
_SCHEDULES = (Schedule(tile_n=256, stages=4), Schedule(tile_n=128, stages=6))

build = partial(CuteLibrary, f"{__package__}.gemm", _FILES)

KERNELS = [
    Kernel(
        op="matmul",
        name="cute_hopper",
        language="cute",
        description="Persistent and warp-specialised, with TMA and wgmma",
        program=ScheduledProgram(_SCHEDULES, build, launch_generated, _FILES),
        dtypes=HALVES,
        capability=HOPPER,
        rank=14,
        instructions=("HGMMA", "UTMALDG", "UTMASTG"),
    ),
]
