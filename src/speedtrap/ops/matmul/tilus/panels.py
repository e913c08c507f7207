"""Panels, 64 swizzled lines of 64 elements, and two things that Tilus 0.2 lacks to work in them:
columns cut from an accumulator, and wgmma on a row-major b.
"""

from collections.abc import Sequence

from tilus import RegisterTensor, float16
from tilus.backends.emitter import BaseInstEmitter
from tilus.backends.emitters.cuda.wgmma import SharedMatrixDescriptor, WgmmaBaseEmitter
from tilus.hidet.ir.expr import Expr
from tilus.hidet.ir.primitives.cuda.wgmma import WgmmaConfig, wgmma_async
from tilus.ir.instructions.cuda.wgmma import WgmmaMmaSSInst
from tilus.ir.layout import RegisterLayout, SharedLayout
from tilus.ir.layout.cuda.tcgen05.smem import (
    Tcgen05SwizzleMode,
    canonicalize_shared_layout,
    generate_canonical_layout,
)
from tilus.ir.layout.inference.inference_rules.wgmma import generate_wgmma_register_layout
from tilus.ir.layout.ops import shared_row_major
from tilus.lang.instructions.base import InstructionGroup
from tilus.target import nvgpu_sm90a


def panel_layout(shape: Sequence[int]) -> SharedLayout:
    one = generate_canonical_layout((64, 64), float16, "K", Tcgen05SwizzleMode.B128_SWIZZLE)
    return shared_row_major(*shape).apply_swizzle(one.as_shared_layout().swizzle)


def side_by_side_layout(columns: int) -> SharedLayout:
    """Panels of a row-major b, seen as one matrix of 64 x `columns`."""
    layout = generate_canonical_layout(
        (columns, 64), float16, "MN", Tcgen05SwizzleMode.B128_SWIZZLE
    )
    return layout.as_shared_layout().permute([1, 0])


def accumulator_layout(columns: int) -> RegisterLayout:
    return generate_wgmma_register_layout(64, columns, 64, columns, 16)


def panel_of(sums: RegisterTensor, index: Expr) -> RegisterTensor:
    """The `index`th 64 columns of an accumulator."""
    return InstructionGroup()._builder.slice_register(sums, [0, 64 * index], [0, 1], [64, 64])


class EitherOrder(WgmmaBaseEmitter):
    """64 x 64 by 64 x n, in panels. Tilus's own emitter never sets the bit that transposes b."""

    def emit_wgmma(self, inst: WgmmaMmaSSInst) -> None:
        a, b, sums = inst.inputs
        transposed = canonicalize_shared_layout(b.layout.transpose(), b.dtype).major_kind == "MN"
        name = a.dtype.short_name
        config = WgmmaConfig.get(64, b.shape[1], 16, name, name, "f32")

        def describe(tensor, offset):
            address = self.shared_tensor_shared_space_addr[tensor] + offset
            return SharedMatrixDescriptor(address, 8192, 1024, 0, swizzle_mode=1).encoded()

        for i in range(4):
            a_slice, b_slice = describe(a, 32 * i), describe(b, (2048 if transposed else 32) * i)
            first = ~self.tensor2var[sums][0]
            self.append(
                wgmma_async(config, a_slice, first, b_slice, trans_a=0, trans_b=int(transposed))
            )


BaseInstEmitter.REGISTRY[WgmmaMmaSSInst][nvgpu_sm90a] = EitherOrder
