"""Calls a native kernel on two broadcast operands: packs the struct of args.h."""

import struct
from collections.abc import Callable
from functools import lru_cache
from itertools import chain

import torch
from torch import Tensor

from speedtrap.ops.arguments import FLOAT_CODES, stream_of
from speedtrap.ops.elementwise.launch import Axes, as_binary
from speedtrap.ops.hot_path import empty_on_gpu
from speedtrap.toolchains.native import Call, Library, NativeProgram

Function = Callable[[Tensor, Tensor], Tensor]

_MOST_AXES = 8
_SMALL = 1 << 19
"""Larger results come from `torch.empty_like`, around which `check` can put guard bands."""
_HEAD = struct.Struct("3QqQ2i")
_DENSE = struct.Struct(f"3QqQi{4 + 8 + 24 * _MOST_AXES}x")


@lru_cache(maxsize=1024)
def _pack_axes(axes: Axes) -> bytes:
    unused = 24 * (_MOST_AXES - len(axes))
    return struct.pack(f"{1 + 3 * len(axes)}q{unused}x", len(axes), *chain(*axes))


def _any_operands(call: Call) -> Function:
    def run(a: Tensor, b: Tensor, out: Tensor, axes: Axes) -> None:
        pointers = a.data_ptr(), b.data_ptr(), out.data_ptr()
        how = stream_of(out), FLOAT_CODES[out.dtype], torch.get_num_threads()
        call(_HEAD.pack(*pointers, out.numel(), *how) + _pack_axes(axes))

    return as_binary(run, _MOST_AXES)


def _with_shortcut(call: Call, general: Function) -> Function:
    """A small op on a GPU costs only what the host spends, so the usual case takes few steps."""
    pack, code_of = _DENSE.pack, FLOAT_CODES.get
    current_device, stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream
    one_gpu = torch.cuda.device_count() == 1

    def binary(a: Tensor, b: Tensor) -> Tensor:
        try:
            device = 0 if one_gpu else current_device()
            usual = (
                (dtype := a.dtype) is b.dtype
                and a.is_contiguous()
                and b.is_contiguous()
                and (shape := (*a.shape,)) == b.shape
                and (
                    a.is_cuda and b.is_cuda
                    if one_gpu
                    else a.get_device() == b.get_device() == device
                )
            )
        except (AttributeError, RuntimeError):  # No dense tensor: `general` says which.
            usual = False
        if not usual or (code := code_of(dtype)) is None or not (count := a.numel()):
            return general(a, b)
        out = empty_on_gpu(shape, a.stride(), dtype) if count < _SMALL else torch.empty_like(a)
        call(pack(a.data_ptr(), b.data_ptr(), out.data_ptr(), count, stream(device), code))
        return out

    return binary


def native_program(library: Library, shortcut: bool = False) -> NativeProgram:
    def bind() -> Function:
        general = _any_operands(library.call)
        return _with_shortcut(library.call, general) if shortcut else general

    return NativeProgram([library], bind)
