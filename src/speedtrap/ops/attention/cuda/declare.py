"""Declares the Hopper kernel of an attention op."""

from collections.abc import Callable, Sequence
from typing import Any

from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.operator import Operator
from speedtrap.library.prepared import Prepare
from speedtrap.ops.attention.cuda.builds import DTYPES
from speedtrap.toolchains.nvrtc import Cubin

NAME = "hopper"


def hopper_kernel(
    op: Operator[Any],
    description: str,
    prepare: Prepare,
    cubins: Callable[[], Sequence[Cubin]],
    instructions: tuple[str, ...] = ("HGMMA", "UTMALDG"),
    parent: str | None = None,
) -> Kernel:
    return Kernel(
        op=op.name,
        name=NAME,
        language="cuda",
        description=description,
        program=prepared_program(op, prepare, cubins),
        dtypes=DTYPES,
        capability=HOPPER,
        rank=100,
        parent=parent,
        instructions=instructions,
    )
