"""Declares a CPU kernel that is built on blocked.h."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from speedtrap.core.kernel import Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.toolchains.cpp import CppLibrary


def blocked_kernel(
    op: Operator[Any], source: Path, description: str, prepare: Callable[..., None] | None = None
) -> Kernel:
    """`prepare` takes the place of `op.prepare_native`. The build for the batch-invariant mode
    lacks the path for few rows, which sums in another order."""
    usual, invariant = CppLibrary(source), CppLibrary(source, {"BATCH_INVARIANT": 1})

    def with_binary(steps: Steps, *operands: Any) -> None:
        binary = invariant if steps.batch_invariant else usual
        (prepare or op.prepare_native)(binary, steps, *operands)

    program = prepared_program(op, with_binary, [usual, invariant])
    return Kernel(op.name, "cpu_blocked", "cpp", description, program, devices=("cpu",), rank=50)
