"""Fills the structs of args.h."""

from collections.abc import Mapping
from typing import Any

from speedtrap.library.steps import ALIGNMENT, Steps
from speedtrap.library.tensor_spec import TensorSpec


def with_adjacent_columns(steps: Steps, x: TensorSpec) -> TensorSpec:
    return x if x.shape[-1] == 1 or x.strides[-1] == 1 else steps.contiguous(x)


def row_grid(rows: int, cols: int, *tensors: TensorSpec, groups: int = 0) -> dict[str, Any]:
    """The `RowGrid` for tensors of one dtype, whose columns are adjacent."""
    dtype = tensors[0].dtype
    steps = [
        cols,
        *(
            it
            for x in tensors
            for it, size in zip(x.strides, x.shape[:-1], strict=False)
            if size > 1
        ),
    ]
    offsets = [*(x.data_ptr() for x in tensors), *(it * dtype.itemsize for it in steps)]
    aligned = not any(it % ALIGNMENT for it in offsets)
    return {"rows": rows, "cols": cols, "dtype": dtype, "aligned": aligned, "groups": groups}


def row_fields(
    steps: Steps, tensors: Mapping[str, TensorSpec | None], groups: int = 0
) -> dict[str, Any]:
    """`grid`, which has the sizes of the first tensor, and a `StridedRows` for each. One that a
    kernel cannot walk is copied, so those that it writes must be dense."""
    matrices = {
        name: with_adjacent_columns(steps, steps.flatten(x, 1)) for name, x in tensors.items() if x
    }
    rows, cols = next(iter(matrices.values())).shape
    fields = {name: {"data": x, "stride": x.strides[0]} for name, x in matrices.items()}
    return {"grid": row_grid(rows, cols, *matrices.values(), groups=groups), **fields}
