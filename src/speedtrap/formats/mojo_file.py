"""Kernels in a user's .mojo file: for the CPU, of any op; for the GPU, of matmul."""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from pathlib import Path

from speedtrap.core.dtypes import FLOATS
from speedtrap.core.errors import UsageError
from speedtrap.core.kernel import Program
from speedtrap.core.op import Op
from speedtrap.formats.copies import cached_copy, digest_of
from speedtrap.formats.source import read_bytes, read_text
from speedtrap.ops.matmul.mojo.programs import MojoProgram
from speedtrap.toolchains.mojo import MojoLibrary, with_imports
from speedtrap.toolchains.native import Library


def without_marks(path: Path) -> dict[Path, Path]:
    """Mojo refuses a byte-order mark. If the file or a module beside it has one, this maps a
    copy of each to its original, the file's own first."""
    files = with_imports(path)
    contents = {os.path.relpath(it, files[0].parent): read_bytes(it) for it in files}
    if not any(it.startswith(BOM_UTF8) for it in contents.values()):
        return {}
    plain = {name: it.removeprefix(BOM_UTF8) for name, it in contents.items()}
    folder = cached_copy(f"unmarked/{digest_of(plain)}", lambda: plain)
    return {(folder / name).resolve(): file for name, file in zip(plain, files, strict=True)}


def mojo_program(path: Path, op: Op, over: Callable[[Library], Program]) -> Program:
    """`over` makes the op's function over a library that exports `speedtrap_run`."""
    text = read_text(path)
    on_gpu = ".gpu" in text
    if op.name == "matmul":
        # Not every dtype: a file may compile only for those that it declares.
        declared = " ".join(re.findall(r"#\s*speedtrap:.*\bdtypes=(.*)", text))
        dtypes = [dtype for dtype in FLOATS if dtype in declared][:1] or FLOATS[:1]
        return MojoProgram(path, "cuda" if on_gpu else "cpu", dtypes=dtypes)
    if on_gpu:
        raise UsageError(f"{path}: a GPU kernel in Mojo must be one of matmul, not of {op.name}")
    return over(MojoLibrary(path))
