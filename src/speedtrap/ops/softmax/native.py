"""Calls a native softmax kernel."""

from speedtrap.ops.rowwise.native import pack
from speedtrap.ops.softmax.launch import as_softmax
from speedtrap.toolchains.native import Library, NativeProgram


def native_program(library: Library) -> NativeProgram:
    return NativeProgram([library], lambda: as_softmax(lambda *rows: library.call(pack(*rows))))
