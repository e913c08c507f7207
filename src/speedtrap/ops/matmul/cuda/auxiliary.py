"""Products whose epilogue reads or writes an auxiliary matrix: see `Aux` in persistent_params.h.

Few tilings are built with these, so a kernel declines where two steps would be faster.
"""

from collections.abc import Callable, Sequence
from typing import Any

from speedtrap.core.dtypes import HALVES
from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.matmul.cuda.builds import LISTING, builds_for
from speedtrap.ops.matmul.cuda.card import card_of
from speedtrap.ops.matmul.cuda.gemm import Epilogue, describe, is_aligned, multiply
from speedtrap.ops.matmul.cuda.planner import ranked
from speedtrap.ops.matmul.cuda.problem import KEPT, NONE
from speedtrap.ops.matmul.layouts import ROW

_LAST_TILE_US = 2.0
"""What an auxiliary matrix adds to a block's last tile, which no other tile's products hide."""


def multiply_with_aux(
    steps: Steps, a: TensorSpec, b: TensorSpec, c: TensorSpec, epilogue: Epilogue
) -> None:
    aux = epilogue.aux
    assert aux is not None
    if not (a.numel() and c.numel() and is_aligned(c) and is_aligned(aux)):
        raise Unsupported("it needs rows that are multiples of 16 bytes, and no size of zero")
    problem, card = describe(steps, a, b, c, epilogue), card_of(steps.device.index)
    if problem.a_order != ROW:
        raise Unsupported("it needs a row-major left operand")
    plain_us = ranked(problem._replace(aux=NONE), card)[0].microseconds
    # Apart, what is kept takes a second product, and the others take a pass over memory.
    pass_bytes = (2 * aux.numel() + c.numel()) * c.element_size()
    apart_us = plain_us if problem.aux == KEPT else _LAST_TILE_US + pass_bytes / card.bandwidth
    fused_us = ranked(problem, card)[0].microseconds + _LAST_TILE_US
    if fused_us > plain_us + apart_us and not steps.tuning:
        raise Unsupported("two steps are faster at these sizes")
    multiply(steps, a, b, c, epilogue)


def step_kernel(
    op: Operator[Any],
    prepare: Callable[..., None],
    fusion: str,
    aux: str,
    b_orders: Sequence[str],
) -> Kernel:
    """The kernel `hopper` of a step that is one 16-bit product with that epilogue."""
    types, orders = [(it, it) for it in HALVES], [(ROW, it) for it in b_orders]
    return Kernel(
        op=op.name,
        name="hopper",
        language="cuda",
        description="The Hopper GEMM, with the rest of the step in its epilogue",
        program=prepared_program(
            op, prepare, lambda: builds_for(fusion, types, orders, aux), LISTING
        ),
        dtypes=HALVES,
        capability=HOPPER,
        rank=100,
    )
