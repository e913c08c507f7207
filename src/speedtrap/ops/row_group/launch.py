"""Fills the structs of args.h."""

from collections.abc import Mapping
from typing import Any

from speedtrap.library.steps import ALIGNMENT, Steps
from speedtrap.library.tensor_spec import TensorSpec


def with_adjacent_columns(steps: Steps, x: TensorSpec) -> TensorSpec:
    return x if x.shape[-1] == 1 or x.strides[-1] == 1 else steps.contiguous(x)


def _rows_are_aligned(x: TensorSpec) -> bool:
    strides = (it for it, size in zip(x.strides, x.shape[:-1], strict=False) if size > 1)
    return not any(
        it % ALIGNMENT for it in (x.data_ptr(), *(it * x.element_size() for it in strides))
    )


def _walkable(steps: Steps, x: TensorSpec) -> TensorSpec:
    """A GPU sums aligned rows in another order than others, so in the batch-invariant mode a row
    that can be aligned is."""
    x = with_adjacent_columns(steps, steps.flatten(x, 1))
    is_whole_vectors = x.shape[1] * x.element_size() % ALIGNMENT == 0
    if steps.batch_invariant and steps.device.type == "cuda" and is_whole_vectors:
        return x if _rows_are_aligned(x) else steps.copy(steps.empty(x.shape, x.dtype), x)
    return x


def row_grid(rows: int, cols: int, *tensors: TensorSpec, groups: int = 0) -> dict[str, Any]:
    """The `RowGrid` for tensors of one dtype, whose columns are adjacent."""
    dtype = tensors[0].dtype
    aligned = cols * dtype.itemsize % ALIGNMENT == 0 and all(map(_rows_are_aligned, tensors))
    return {"rows": rows, "cols": cols, "dtype": dtype, "aligned": aligned, "groups": groups}


def row_fields(
    steps: Steps, tensors: Mapping[str, TensorSpec | None], groups: int = 0
) -> dict[str, Any]:
    """`grid`, which has the sizes of the first tensor, and a `StridedRows` for each. One that a
    kernel cannot walk is copied, so those that it writes must be dense and aligned."""
    matrices = {name: _walkable(steps, x) for name, x in tensors.items() if x}
    rows, cols = next(iter(matrices.values())).shape
    fields = {name: {"data": x, "stride": x.strides[0]} for name, x in matrices.items()}
    return {"grid": row_grid(rows, cols, *matrices.values(), groups=groups), **fields}
