"""Chooses a build of grouped.cu, and copies the operands that it cannot take as they lie."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.dtypes import HALVES, dtype_name
from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.native import prepared_program
from speedtrap.library.operator import Operator
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.grouped_matmul.product import GroupedProduct, run_product
from speedtrap.ops.linear.activations import ACTIVATION_CODES
from speedtrap.ops.matmul.cuda.rewrite import TMA_ALIGN
from speedtrap.ops.matmul.layouts import COL, ROW, conform, order_of
from speedtrap.toolchains.nvrtc import HOPPER as SM_90A
from speedtrap.toolchains.nvrtc import Cubin, CubinFamily

_FAMILY = CubinFamily(Path(__file__).with_name("grouped.cu"))
_LARGE = {"TILE_M": 128, "TILE_N": 256}
_SMALL = {"TILE_M": 64, "TILE_N": 64}
_FEW_ROWS = 16
"""With no more than this to a group, the time goes into reading the weights, which many narrow
tiles spread over all SMs."""


def _builds(dtype: str, b_order: str, along_k: bool, gathers: bool) -> list[Cubin]:
    """The one for large groups, and then any for small ones."""
    kind: dict[str, Any] = {"DTYPE": dtype, "B_ORDER": b_order}
    kind |= {"ALONG_K": int(along_k), "GATHERS": int(gathers)}
    return [_FAMILY.get(SM_90A, **kind, **it) for it in ([_LARGE] if along_k else [_LARGE, _SMALL])]


def _record(steps: Steps, *operands: TensorSpec, along_k: bool = False, **fused: Any) -> None:
    """`operands` are a, b, ends and c, and `fused` has further fields of the struct in args.h."""
    a, b, ends, c = operands
    if b.dim() == 3 and not b.strides[0]:  # TMA cannot repeat one matrix for every group.
        b = steps.copy(steps.empty(b.shape, b.dtype), b)
    a = conform(steps, a, (COL if along_k else ROW,), TMA_ALIGN)
    b = conform(steps, b, (ROW,) if along_k else (ROW, COL), TMA_ALIGN)
    dtype, order, gathers = dtype_name(c.dtype), str(order_of(b, TMA_ALIGN)), "rows" in fused
    builds = _builds(dtype, order, along_k, gathers)
    what = "products that gather" if gathers else "gradients" if along_k else "products"
    steps.ahead[f"{dtype} grouped {what} (weights {order}-major)"] = lambda: builds
    # The halves of a small tile would be narrower than a panel of a row-major b.
    is_small = c.shape[-2] <= _FEW_ROWS * ends.numel() and not (fused.get("gate") and order == ROW)
    cubin = builds[-1 if is_small else 0]
    counter = steps.empty([16], torch.uint8)
    run_product(cubin, steps, a, b, ends, c, along_k=along_k, counter=counter, **fused)


def _kernel(
    op: Operator[Any], prepare: Callable[..., None], along_k: bool, *gathers: bool
) -> Kernel:
    kinds = [*product(HALVES, (ROW,) if along_k else (ROW, COL), [along_k], gathers)]
    return Kernel(
        op=op.name,
        name="hopper",
        language="cuda",
        description="TMA and wgmma on persistent blocks, which read the groups' sizes themselves",
        program=prepared_program(
            op, prepare, lambda: [it for kind in kinds for it in _builds(*kind)]
        ),
        dtypes=HALVES,
        capability=HOPPER,
        rank=100,
        instructions=("HGMMA", "UTMALDG"),
    )


def hopper_kernel(op: GroupedProduct) -> Kernel:
    def record(steps: Steps, *operands: TensorSpec) -> None:
        _record(steps, *operands, along_k=op.along_k)

    return _kernel(op, lambda *it: op.prepare(record, *it), op.along_k, False)


def _prepare_fused(steps: Steps, *operands: Any) -> None:
    x, weights, ends, rows, gate, out = operands
    if not (x.numel() and ends.numel()) or x.shape[1] % 8 or out.shape[1] % 8:
        raise Unsupported("it needs rows that are multiples of 16 bytes, and no size of zero")
    fused: dict[str, Any] = {"gate": ACTIVATION_CODES[gate]}
    if rows is not None:
        fused |= {"rows": steps.contiguous(rows, torch.int32), "source_rows": x.shape[0]}
    _record(steps, x, weights, steps.contiguous(ends, torch.int32), out, **fused)


def fused_kernel(op: Operator[Any]) -> Kernel:
    return _kernel(op, _prepare_fused, False, False, True)
