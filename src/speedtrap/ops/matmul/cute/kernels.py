from dataclasses import replace
from functools import partial
from pathlib import Path

from speedtrap.core.dtypes import HALVES
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.schedule import NARROW, WIDE, ScheduledProgram, launch_generated
from speedtrap.toolchains.cute import CuteLibrary

_FILES = [Path(__file__).with_name("gemm.py")]
_SCHEDULES = (replace(WIDE, cluster=2), NARROW)

build = partial(CuteLibrary, f"{__package__}.gemm", _FILES)

KERNELS = [
    Kernel(
        op="matmul",
        name="cute_hopper",
        language="cute",
        description="Persistent and warp-specialised, with clusters, TMA multicast and wgmma",
        program=ScheduledProgram(_SCHEDULES, build, launch_generated, _FILES),
        dtypes=HALVES,
        capability=HOPPER,
        rank=14,
        automatic=False,
        instructions=("HGMMA", "UTMALDG", "MULTICAST", "UTMASTG"),
    ),
]
