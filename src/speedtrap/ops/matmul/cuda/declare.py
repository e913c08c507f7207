"""Declares the kernel `hopper` of an op that runs on the library's GEMM."""

from collections.abc import Callable
from typing import Any

from speedtrap.core.dtypes import FLOATS
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.ops.matmul.cuda.builds import all_builds
from speedtrap.ops.matmul.cuda.shortcut import with_shortcut
from speedtrap.toolchains.native import NativeProgram


def hopper_kernel(
    op: str,
    description: str,
    function: Callable[..., Any],
    fusion: str,
    dtypes: tuple[str, ...] = FLOATS,
    parent: str | None = None,
) -> Kernel:
    multiply = "QGMMA" if dtypes == ("fp8",) else "HGMMA"
    call = function if dtypes == ("fp8",) else with_shortcut(function)
    return Kernel(
        op=op,
        name="hopper",
        language="cuda",
        description=description,
        program=NativeProgram(lambda: all_builds(fusion), lambda: call),
        dtypes=dtypes,
        capability=HOPPER,
        rank=100,
        parent=parent,
        instructions=(multiply, "UTMALDG", "UTMASTG", "MULTICAST", "USETMAXREG"),
    )
