"""Kernels in a .cu, .cpp or .mojo file that has our C entry point."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from speedtrap.core.kernel import Program, Unit
from speedtrap.core.op import Function, Op
from speedtrap.formats.cuda_file import CudaFile
from speedtrap.formats.mojo_file import mojo_program, without_marks
from speedtrap.formats.native_ops import program_over, with_dense_inputs
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import Library

LANGUAGES = {".cu": "cuda", ".cpp": "cpp", ".cc": "cpp", ".mojo": "mojo"}


def ops_named_in(text: str, ops: Sequence[str]) -> list[str]:
    """The ops whose argument struct or header the source mentions."""
    by_header = [op for op in ops if f"ops/{op}/args.h" in text]
    return by_header or [op for op in ops if re.search(rf"\b{_camel(op)}Args\b", text)]


def _camel(op: str) -> str:
    return op.title().replace("_", "")


def _library(path: Path) -> Library:
    if path.suffix != ".cu":
        return CppLibrary(path)
    # With no GPU it is still compiled, to show its errors.
    return CudaFile(
        path, torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0)
    )


def _program(path: Path, op: Op) -> Program:
    if path.suffix != ".mojo":
        return program_over(op, _library(path))
    return mojo_program(path, op, partial(program_over, op))


class NativeFile(Program):
    """Unless `strided`, each input reaches it dense, row-major and aligned; a copy is timed."""

    def __init__(self, path: Path, op: Op, strided: bool) -> None:
        self._originals = without_marks(path) if path.suffix == ".mojo" else {}
        self._op, self._program = op, _program(next(iter(self._originals), path), op)
        self._strided = strided

    def load(self) -> Function:
        for unit in self.units():
            unit.build()
        function = self._program.load()
        return function if self._strided else with_dense_inputs(self._op, function)

    def sources(self) -> list[Path]:
        return [self._originals.get(it, it) for it in self._program.sources()]

    def units(self) -> Sequence[Unit]:
        return self._program.units()

    def missing(self) -> str | None:
        return self._program.missing()
