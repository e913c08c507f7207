"""Calls a native matmul kernel: packs the struct of args.h."""

import struct
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from speedtrap.core.dtypes import dtype_name
from speedtrap.ops.arguments import FLOAT_CODES, stream_of
from speedtrap.ops.matmul.launch import Needs, as_matmul, order_of
from speedtrap.toolchains.native import Library, NativeProgram

_ARGS = struct.Struct("=" + "Q3q" * 3 + "4q2iQ")
ADDRESSES = struct.Struct("=Q24sQ24sQ64sQ")
"""The same struct as the addresses of a, b, c and the stream, and the bytes between them."""


def _matrix(x: Tensor) -> tuple[int, ...]:
    *batch_stride, row_stride, col_stride = x.stride()
    return x.data_ptr(), row_stride, col_stride, batch_stride[0] if batch_stride else 0


def pack(a: Tensor, b: Tensor, c: Tensor, batch: int | None = None) -> bytes:
    """`MatmulArgs` for matrices or 3-D batches. `batch` is that of c unless given."""
    sizes = (*c.shape[-2:], a.shape[-1], batch or (c.shape[0] if c.dim() == 3 else 1))
    place = (torch.get_num_threads(), stream_of(c))
    return _ARGS.pack(*_matrix(a), *_matrix(b), *_matrix(c), *sizes, FLOAT_CODES[c.dtype], *place)


def packer(a: Tensor, b: Tensor, c: Tensor) -> Callable[[Tensor, Tensor, Tensor], bytes]:
    """A quicker `pack` for GPU tensors that differ from these only in their addresses."""
    _, after_a, _, after_b, _, after_c, _ = ADDRESSES.unpack(pack(a, b, c))
    fill, stream, device = ADDRESSES.pack, torch._C._cuda_getCurrentRawStream, c.get_device()
    return lambda a, b, c: fill(
        a.data_ptr(), after_a, b.data_ptr(), after_b, c.data_ptr(), after_c, stream(device)
    )


def native_program(
    builds: Library | Mapping[tuple[str, str], Library], needs: Needs
) -> NativeProgram:
    """A matmul from one library, or from one for each dtype and order of b, as `("bf16", COL)`."""

    def run(a: Tensor, b: Tensor, c: Tensor) -> None:
        if isinstance(builds, Library):
            library = builds
        else:
            library = builds[dtype_name(b.dtype), str(order_of(b, needs.align))]
        library.call(pack(a, b, c))

    def bind() -> Callable[..., Tensor]:
        return as_matmul(run, needs)

    return NativeProgram([builds] if isinstance(builds, Library) else [*builds.values()], bind)
