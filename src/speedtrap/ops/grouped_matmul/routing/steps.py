"""The steps around the grouped products of a mixture of experts. args.h describes the sorted rows.

These are not public: `places` must be what `grouped_matmul_dispatch` gave, and is not checked.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import Unsupported
from speedtrap.core.kernel import HOPPER, Kernel
from speedtrap.library.backward_step import BackwardStep
from speedtrap.library.native import prepared_program
from speedtrap.library.operator import Operator
from speedtrap.library.shapes import Shape, ShapeRule
from speedtrap.library.steps import Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.ops.row_group.declare import row_group_kernels
from speedtrap.ops.row_group.launch import row_fields
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.nvrtc import CubinFamily
from speedtrap.toolchains.structs import read_struct

_HERE = Path(__file__).parent
_SORTS: dict[str, Binary] = {
    "cpu": CppLibrary(_HERE / "sort_cpu.cpp"),
    "cuda": CubinFamily(_HERE / "sort.cu").get(),
}
_ROUTES = "int places[tokens, choices], fp32 weights[tokens, choices]"


def grouped_matmul_dispatch(
    x: Tensor, ids: Tensor, experts: int, *, kernel: str | None = None
) -> tuple[Tensor, ...]:
    """The sorted rows, the place of each choice among them, the end of each expert's, and
    the token of each."""
    return DISPATCH.call(kernel, x, ids, experts)


def grouped_matmul_combine(
    rows: Tensor, places: Tensor, weights: Tensor | None, *, kernel: str | None = None
) -> Tensor:
    """For each token, the weighted sum of its sorted rows."""
    return COMBINE.call(kernel, rows, places, weights)


def grouped_matmul_combine_backward(
    grad: Tensor, rows: Tensor, places: Tensor, weights: Tensor | None, *, kernel: str | None = None
) -> tuple[Tensor, Tensor]:
    return COMBINE_BACKWARD.call(kernel, grad, rows, places, weights)


def _route(
    steps: Steps, binary: Binary, tensors: dict[str, TensorSpec | None], **others: Any
) -> None:
    """`others` are `places`, and any of `weights` and `dots`."""
    dense = {name: x and steps.contiguous(x) for name, x in others.items()}
    struct, choices = read_struct(_HERE / "args.h", "RoutingArgs"), others["places"].shape[1]
    steps.run(binary, struct, **row_fields(steps, tensors), **dense, choices=choices)


def _scattered(choices: Tensor, places: Tensor) -> Tensor:
    return choices.flatten(0, 1)[places.flatten().argsort()]


class Dispatch(Operator[tuple[Tensor, ...]]):
    only_first_has_gradient = True

    def result_shapes(self, by_rule: list[Shape], *inputs: Any) -> list[Shape]:
        x, ids, experts = inputs
        return [(ids.numel(), x.shape[1]), by_rule[1], (experts,), (ids.numel(),)]

    def eager(self, *inputs: Any) -> tuple[Tensor, ...]:
        x, ids, experts = inputs
        in_order, order = (
            ids.where((ids >= 0) & (ids < experts), experts).flatten().sort(stable=True)
        )
        ends = torch.searchsorted(in_order, torch.arange(experts, device=x.device), right=True)
        tokens = order // ids.shape[1]
        return x[tokens], order.argsort().view(ids.shape).int(), ends.int(), tokens.int()

    def saved(self, output: tuple[Tensor, ...], *inputs: Any) -> Sequence[Any]:
        return [output[1]]

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor]:
        return [grouped_matmul_combine(values[0], values[-1], None)]

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        x, ids, experts, rows, places, ends, tokens = operands
        if ids.numel() >> 30:
            raise Unsupported("it sorts fewer than 2³⁰ rows")
        ids = steps.contiguous(ids, torch.int64)
        sort, struct = _SORTS[steps.device.type], read_struct(_HERE / "args.h", "SortArgs")
        sizes = {"count": ids.numel(), "experts": experts, "choices": ids.shape[1]}
        steps.run(sort, struct, ids=ids, places=places, ends=ends, tokens=tokens, **sizes)
        if rows.numel():
            _route(steps, binary, {"tokens": x, "sorted": rows}, places=places)

    def own_kernels(self) -> list[Kernel]:
        def with_sort(kernel: Kernel) -> Kernel:
            loaded: Any = kernel.program.load()
            binaries: list[Any] = [*kernel.program.units(), _SORTS[kernel.devices[0]]]
            program = prepared_program(self, loaded.prepare, binaries)
            return replace(kernel, program=program, capability=HOPPER)

        description = "A counting sort, and then one read of each token's row"
        return [*map(with_sort, row_group_kernels(self, _HERE / "scatter.cpp", description))]


class Combine(Operator[Tensor]):
    def eager(self, *inputs: Any) -> Tensor:
        rows, places, weights = inputs
        chosen: Tensor = rows[places] if weights is None else rows[places] * weights[..., None]
        return chosen.sum(1).to(rows.dtype)

    def gradients(self, wanted: Sequence[bool], *values: Any) -> list[Tensor | None]:
        of_rows, of_weights = COMBINE_BACKWARD.run(*values)
        return [of_rows, None, of_weights]

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        rows, places, weights, out = operands
        _route(steps, binary, {"tokens": out, "sorted": rows}, places=places, weights=weights)

    def own_kernels(self) -> list[Kernel]:
        return row_group_kernels(self, _HERE / "combine.cpp", "Sums each token's rows in fp32")


class CombineBackward(BackwardStep[tuple[Tensor, Tensor]]):
    def eager(self, *inputs: Any) -> tuple[Tensor, Tensor]:
        grad, rows, places, weights = inputs
        each = grad[:, None].float().expand(*places.shape, -1)
        of_rows = _scattered(each if weights is None else each * weights[..., None], places)
        return of_rows.to(rows.dtype), (each * rows[places]).sum(-1)

    def prepare_native(self, binary: Binary, steps: Steps, *operands: Any) -> None:
        grad, rows, places, weights, of_rows, dots = operands
        if not of_rows.numel():
            return steps.zero(dots)
        tensors = {"tokens": grad, "sorted": of_rows, "others": rows}
        _route(steps, binary, tensors, places=places, weights=weights, dots=dots)

    def own_kernels(self) -> list[Kernel]:
        return row_group_kernels(self, _HERE / "scatter.cpp", "Reads each token's gradient once")


DISPATCH = Dispatch(
    grouped_matmul_dispatch,
    ShapeRule(
        "x[tokens, n], int ids[tokens, choices] "
        "-> rows[tokens, n], int places[tokens, choices], int ends[choices], int sources[tokens]"
    ),
)
COMBINE = Combine(
    grouped_matmul_combine, ShapeRule(f"rows[sorted, n], {_ROUTES} -> out[tokens, n]")
)
COMBINE_BACKWARD = CombineBackward(
    grouped_matmul_combine_backward,
    ShapeRule(
        f"grad[tokens, n], rows[sorted, n], {_ROUTES} "
        "-> grad_rows[sorted, n], fp32 grad_weights[tokens, choices]"
    ),
)
