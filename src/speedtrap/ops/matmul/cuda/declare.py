"""Declares the kernels `hopper` and `hopper_tf32` of an op that runs on the library's GEMM."""

from collections.abc import Sequence

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.op import LibraryOp
from speedtrap.library.prepared import PreparedKernel
from speedtrap.ops.matmul.cuda.builds import LISTING, all_builds, builds_for
from speedtrap.ops.matmul.cuda.problem import NONE
from speedtrap.ops.matmul.layouts import COL, ROW
from speedtrap.toolchains.native import Binary, NativeProgram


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


def tf32_kernel(function: PreparedKernel, fusions: Sequence[str]) -> Kernel:
    def builds() -> list[Binary]:
        kinds = [(it, COL) for it in fusions] + [(NONE, ROW)]
        return [
            it for fusion, b in kinds for it in builds_for(fusion, [("tf32", "fp32")], [(ROW, b)])
        ]

    return Kernel(
        op=function.op.name,
        name="hopper_tf32",
        language="cuda",
        description="The Hopper GEMM on float32 operands rounded to TF32: a lower precision class",
        program=NativeProgram(builds, lambda: function, LISTING),
        dtypes=("fp32",),
        capability=HOPPER,
        precision="tf32",
        parent="hopper",
        instructions=("HGMMA", "UTMALDG"),
    )
