"""A matmul from one binary that takes the struct of args.h."""

from functools import partial

from speedtrap.ops.matmul.launch import Needs, prepared_matmul
from speedtrap.ops.matmul.op import OP
from speedtrap.toolchains.native import Binary, NativeProgram


def native_program(binary: Binary, needs: Needs) -> NativeProgram:
    return NativeProgram([binary], lambda: prepared_matmul(partial(OP.run, binary), needs))
