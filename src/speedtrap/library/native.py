"""Declares kernels that take the struct of their op's args.h."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.kernel import AMPERE_OR_LATER, Kernel
from speedtrap.library.operator import Operator
from speedtrap.library.prepared import Prepare, PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import Binary, NativeProgram
from speedtrap.toolchains.nvrtc import AMPERE, HOPPER, CubinFamily, architecture_of


def prepared_program(
    op: Operator[Any],
    prepare: Prepare,
    binaries: Sequence[Binary] | Callable[[], Sequence[Binary]],
    listing: Sequence[Binary] = (),
) -> NativeProgram:
    """`binaries` are all that `prepare` can come to run, for `build` and the tests."""
    return NativeProgram(binaries, cache(lambda: PreparedKernel(op, prepare)), listing)


def native_program(op: Operator[Any], binary: Binary) -> NativeProgram:
    """The op from one binary that takes every dtype."""
    return prepared_program(op, partial(op.prepare_native, binary), [binary])


def cpu_kernel(op: Operator[Any], name: str, source: Path, description: str) -> Kernel:
    program = native_program(op, CppLibrary(source))
    return Kernel(op.name, name, "cpp", description, program, devices=("cpu",), rank=50)


def cuda_kernel(
    op: Operator[Any],
    name: str,
    family: CubinFamily,
    description: str,
    instructions: tuple[str, ...],
) -> Kernel:
    """One that needs nothing of Hopper. It has a cubin for each `DTYPE` and architecture."""

    def prepare(steps: Steps, *operands: Any) -> None:
        architecture = architecture_of(torch.cuda.get_device_capability(steps.device))
        cubin = family.get(architecture, DTYPE=dtype_name(op.lead(operands).dtype))
        op.prepare_native(cubin, steps, *operands)

    cubins = [family.get(it, DTYPE=dtype) for it in (HOPPER, AMPERE) for dtype in op.dtypes]
    return Kernel(
        op=op.name,
        name=name,
        language="cuda",
        description=description,
        program=prepared_program(op, prepare, cubins),
        capability=AMPERE_OR_LATER,
        rank=100,
        instructions=instructions,
    )
