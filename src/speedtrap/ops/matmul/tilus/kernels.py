from functools import partial
from pathlib import Path

from speedtrap.core.dtypes import HALVES
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.schedule import SCHEDULES, ScheduledProgram, launch_generated
from speedtrap.toolchains.tilus import TilusLibrary

_FILES = [Path(__file__).with_name(name) for name in ("gemm.py", "panels.py")]

build = partial(TilusLibrary, f"{__package__}.gemm", _FILES)

KERNELS = [
    Kernel(
        op="matmul",
        name="tilus_hopper",
        language="tilus",
        description="Persistent and warp-specialised, with TMA and wgmma",
        program=ScheduledProgram(SCHEDULES, build, launch_generated, _FILES),
        dtypes=HALVES,
        capability=HOPPER,
        rank=12,
        automatic=False,
        instructions=("HGMMA", "UTMALDG", "UTMASTG"),
    ),
]
