"""Declares the kernel `hopper` of an op that runs on the library's GEMM."""

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.op import LibraryOp
from speedtrap.library.prepared import PreparedKernel
from speedtrap.ops.matmul.cuda.builds import LISTING, all_builds
from speedtrap.toolchains.native import NativeProgram


def hopper_kernel(
    function: PreparedKernel, description: str, fusions: tuple[str, ...], parent: str | None = None
) -> Kernel:
    """`fusions` are the kinds of epilogue that the op can ask for."""
    op = function.op
    assert isinstance(op, LibraryOp)
    multiply = "QGMMA" if op.dtypes == ("fp8",) else "HGMMA"
    return Kernel(
        op=op.name,
        name="hopper",
        language="cuda",
        description=description,
        program=NativeProgram(lambda: all_builds(*fusions), lambda: function, LISTING),
        dtypes=op.dtypes,
        capability=HOPPER,
        rank=100,
        parent=parent,
        instructions=(multiply, "UTMALDG", "UTMASTG", "MULTICAST", "USETMAXREG"),
    )
