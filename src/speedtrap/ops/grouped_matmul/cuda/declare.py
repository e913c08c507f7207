"""Chooses a build of grouped.cu, and copies the operands that it cannot take as they lie."""

from pathlib import Path
from typing import Any

from speedtrap.core.dtypes import HALVES, dtype_name
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.grouped_matmul.product import GroupedProduct
from speedtrap.ops.matmul.cuda.rewrite import TMA_ALIGN
from speedtrap.ops.matmul.layouts import COL, ROW, conform, order_of
from speedtrap.toolchains.nvrtc import HOPPER as SM_90A
from speedtrap.toolchains.nvrtc import Cubin, CubinFamily

_FAMILY = CubinFamily(Path(__file__).with_name("grouped.cu"))
_LARGE, _SMALL = {"CONSUMERS": 2, "TILE_N": 256}, {"CONSUMERS": 1, "TILE_N": 64}
_FEW_ROWS = 16
"""With no more than this to a group, the time goes into reading the weights, which many narrow
tiles spread over all SMs."""


def _builds(dtype: str, b_order: str, along_k: bool) -> list[Cubin]:
    """The one for large groups, and then any for small ones."""
    kind: dict[str, Any] = {"DTYPE": dtype, "B_ORDER": b_order, "ALONG_K": int(along_k)}
    return [_FAMILY.get(SM_90A, **kind, **it) for it in ([_LARGE] if along_k else [_LARGE, _SMALL])]


def hopper_kernel(op: GroupedProduct) -> Kernel:
    a_orders, b_orders = ((COL,), (ROW,)) if op.along_k else ((ROW,), (ROW, COL))

    def record(steps: Steps, a: TensorSpec, b: TensorSpec, ends: TensorSpec, c: TensorSpec) -> None:
        if b.dim() == 3 and not b.strides[0]:  # TMA cannot repeat one matrix for every group.
            b = steps.copy(steps.empty(b.shape, b.dtype), b)
        a, b = conform(steps, a, a_orders, TMA_ALIGN), conform(steps, b, b_orders, TMA_ALIGN)
        dtype, order = dtype_name(c.dtype), str(order_of(b, TMA_ALIGN))
        builds = _builds(dtype, order, op.along_k)
        steps.ahead[f"{dtype} grouped products (weights {order}-major)"] = lambda: builds
        cubin = builds[-1 if a.shape[0] <= _FEW_ROWS * ends.numel() else 0]
        op.run(cubin, steps, a, b, ends, c)

    def binaries() -> list[Cubin]:
        return [
            it for dtype in HALVES for order in b_orders for it in _builds(dtype, order, op.along_k)
        ]

    return Kernel(
        op=op.name,
        name="hopper",
        language="cuda",
        description="TMA and wgmma on persistent blocks, which read the groups' sizes themselves",
        program=prepared_program(op, lambda *it: op.prepare(record, *it), binaries),
        dtypes=HALVES,
        capability=HOPPER,
        rank=100,
        instructions=("HGMMA", "UTMALDG"),
    )
