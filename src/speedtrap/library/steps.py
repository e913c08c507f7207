"""What a kernel writes down when it is prepared for a signature: the steps of one launch.

A signature is the sizes, strides, dtypes, alignment and device of the tensors, and the values of
the other arguments. A kernel works out copies, buffers and launches once for each; codegen.py then
turns them into a function that only fills in addresses.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speedtrap.library.invariance import MODE
from speedtrap.library.tensor_spec import TensorSpec, dense_strides
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.structs import Struct

ALIGNMENT = 16
"""Signatures tell addresses apart modulo this many bytes, unless a kernel asks for more."""


class Run(NamedTuple):
    binary: Binary
    struct: Struct
    values: list[Any]
    """One for each field of the struct."""


class Call(NamedTuple):
    function: Callable[..., Any]
    values: Sequence[Any]


class Steps:
    def __init__(self, arguments: Sequence[Any], alignment: int = ALIGNMENT) -> None:
        self.given, self.alignment = arguments, alignment
        self.device = next(x.device for x in arguments if isinstance(x, Tensor))
        self.arguments = [self._describe(index, x) for index, x in enumerate(arguments)]
        """Those given, with a `TensorSpec` for each tensor."""
        self.buffers: dict[int, TensorSpec] = {}
        """Each is allocated before the first step that uses it, and freed after the last."""
        self.recorded: list[Run | Call] = []
        self.results: Sequence[TensorSpec] = ()
        """If there are none, the launch returns what its last step, a `call`, returns."""
        self.notes: list[object] = []
        """What the kernel decided, for `explain` and `tune`."""
        self.tuning: Any = None
        """A decision that `tune` makes in the kernel's place."""
        self.batch_invariant = MODE.batch_invariant
        """Whether a row's bits must not depend on the other rows, their number or its address."""
        self.ahead: dict[str, Callable[[], Sequence[Binary]]] = {}
        """Binaries that other sizes will need, by what they are for. A call of the library builds
        them side by side before this launch, so that no later call waits for a compiler."""

    def _describe(self, index: int, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        misalignment = x.data_ptr() % self.alignment
        return TensorSpec(index, tuple(x.shape), x.stride(), x.dtype, 0, misalignment)

    def empty(
        self, shape: Sequence[int], dtype: torch.dtype, order: Sequence[int] | None = None
    ) -> TensorSpec:
        """`order` lists the dimensions from the outermost in memory to the innermost."""
        order = order or range(len(shape))
        by_axis = sorted(zip(order, dense_strides([shape[axis] for axis in order]), strict=True))
        base = len(self.arguments) + len(self.buffers)
        self.buffers[base] = TensorSpec(base, tuple(shape), tuple(it for _, it in by_axis), dtype)
        return self.buffers[base]

    def run(self, binary: Binary, struct: Struct, **fields: Any) -> None:
        """Calls native code with that struct. A pointer is given as a `TensorSpec`, and a `DType`
        as a `torch.dtype`. `stream` and `threads` are filled in; other fields default to zero."""
        self.recorded.append(Run(binary, struct, struct.values(fields)))

    def call(self, function: Callable[..., Any], *values: Any) -> None:
        """Calls Python code, with a tensor in the place of each `TensorSpec`."""
        self.recorded.append(Call(function, values))

    def copy(self, target: TensorSpec, source: TensorSpec) -> TensorSpec:
        self.call(Tensor.copy_, target, source)
        return target

    def zero(self, target: TensorSpec) -> None:
        self.call(Tensor.zero_, target)

    def contiguous(self, x: TensorSpec, dtype: torch.dtype | None = None) -> TensorSpec:
        """x itself if it is contiguous and has any dtype that is asked for; else such a copy."""
        if x.is_contiguous() and dtype in (None, x.dtype):
            return x
        return self.copy(self.empty(x.shape, dtype or x.dtype), x)

    def flatten(self, x: TensorSpec, kept: int) -> TensorSpec:
        """All but the last `kept` dimensions as one; a copy only where the strides demand it."""
        flat = x.flattened(kept) or self.contiguous(x).flattened(kept)
        assert flat is not None
        return flat
