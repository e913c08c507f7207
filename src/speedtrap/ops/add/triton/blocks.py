# mypy: allow-untyped-defs, allow-incomplete-defs
"""One program a block of the result. Sizes and strides come innermost first, as in args.h."""

import triton
import triton.language as tl

from speedtrap.library.prepared import PreparedKernel
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.add.op import OP
from speedtrap.ops.elementwise.axes import Axis, within_axes
from speedtrap.toolchains.triton import TritonUnit

_MOST_AXES = 4
_BLOCK = 1024


@triton.jit
def add_blocks(
    a, b, out, count, size0, a0, b0, size1, a1, b1, size2, a2, b2, size3, a3, b3,
    AXES: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    if AXES == 0:
        a, b = a + at, b + at
    else:
        sizes, a_strides, b_strides = (
            (size0, size1, size2, size3), (a0, a1, a2, a3), (b0, b1, b2, b3)
        )  # fmt: skip
        rest = at
        for axis in tl.static_range(AXES):
            index = rest % sizes[axis] if axis < AXES - 1 else rest
            a, b = a + index * a_strides[axis], b + index * b_strides[axis]
            rest = rest // sizes[axis]
    inside = at < count
    total = tl.load(a, inside).to(tl.float32) + tl.load(b, inside).to(tl.float32)
    tl.store(out + at, total.to(out.dtype.element_ty), inside)


def _prepare(steps: Steps, a: TensorSpec, b: TensorSpec, out: TensorSpec) -> None:
    a, b, axes = within_axes(_MOST_AXES, steps, a, b, out)
    count, padded = out.numel(), axes + (Axis(1, 0, 0),) * (_MOST_AXES - len(axes))
    numbers = (number for axis in padded for number in axis)
    launch = add_blocks[(triton.cdiv(count, _BLOCK),)]
    steps.call(launch, a, b, out, count, *numbers, len(axes), _BLOCK)


add = PreparedKernel(OP, _prepare)


def units() -> list[TritonUnit]:
    return [
        TritonUnit(
            add_blocks, dict.fromkeys(("a", "b", "out"), dtype), {"AXES": axes, "BLOCK": _BLOCK}
        )
        for dtype, axes in (("*bf16", 0), ("*fp32", 2))
    ]
