"""Kernels in a user's .mojo file: for the CPU, of any op; for the GPU, of matmul."""

import re
from collections.abc import Callable
from pathlib import Path

from speedtrap.core.dtypes import FLOATS
from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Op
from speedtrap.ops.matmul.mojo.programs import MojoProgram
from speedtrap.toolchains.mojo import MojoLibrary
from speedtrap.toolchains.native import Library


def mojo_program(path: Path, op: Op, over: Callable[[Library], Program]) -> Program:
    """`over` makes the op's function over a library that exports `speedtrap_run`."""
    text = path.read_text(errors="replace")
    on_gpu = ".gpu" in text
    if op.name == "matmul":
        # Not every dtype: a file may compile only for those that it declares.
        declared = " ".join(re.findall(r"#\s*speedtrap:.*\bdtypes=(.*)", text))
        dtypes = [dtype for dtype in FLOATS if dtype in declared][:1] or FLOATS[:1]
        return MojoProgram(path, "cuda" if on_gpu else "cpu", dtypes=dtypes)
    if on_gpu:
        raise UsageError(f"{path}: a GPU kernel in Mojo must be one of matmul, not of {op.name}")
    return over(MojoLibrary(path))
