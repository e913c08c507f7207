"""Declares the kernels that each op over rows has."""

from typing import Any

from speedtrap.core.kernel import AMPERE_OR_LATER, Kernel
from speedtrap.library.native import cpu_kernel, cuda_kernel
from speedtrap.library.op import LibraryOp
from speedtrap.library.third_party import third_party_kernel
from speedtrap.toolchains.nvrtc import CubinFamily
from speedtrap.toolchains.triton import TritonProgram


def row_kernels(op: LibraryOp[Any], cpu_description: str) -> list[Kernel]:
    """From `rows` in the op's folders cpu, cuda and triton, and from its third_party.py."""
    folder = op.source.parent
    return [
        cpu_kernel(op, "cpu_rows", folder / "cpu" / "rows.cpp", cpu_description),
        cuda_kernel(
            op,
            "cuda_rows",
            CubinFamily(folder / "cuda" / "rows.cu"),
            "Reads each row once, into the registers of a warp, a block or a cluster",
            instructions=("STG.E.128", "UCGABAR_WAIT", "STAS"),
        ),
        third_party_kernel(
            op.name, "liger", "Liger Kernel", ["liger_kernel"], capability=AMPERE_OR_LATER
        ),
        third_party_kernel(op.name, "quack", "QuACK", ["quack"]),
        Kernel(
            op=op.name,
            name="triton_rows",
            language="triton",
            description="A program a row or a few; a row too long for registers is read twice",
            program=TritonProgram(f"speedtrap.ops.{op.name}.triton.rows", op.name),
            capability=AMPERE_OR_LATER,
            rank=30,
            automatic=False,
            instructions=("STG.E.128",),
        ),
    ]
