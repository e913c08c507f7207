"""Calls a native rms_norm kernel: packs the struct of args.h."""

import struct

from torch import Tensor

from speedtrap.ops.rms_norm.launch import as_rms_norm
from speedtrap.ops.rowwise.native import pack
from speedtrap.toolchains.native import Library, NativeProgram

_EXTRAS = struct.Struct("Qd")


def native_program(library: Library) -> NativeProgram:
    def run(
        x: Tensor, out: Tensor, rows: int, cols: int, stride: int, weight: Tensor | None, eps: float
    ) -> None:
        extras = _EXTRAS.pack(0 if weight is None else weight.data_ptr(), eps)
        library.call(pack(x, out, rows, cols, stride) + extras)

    return NativeProgram([library], lambda: as_rms_norm(run))
