"""Calls a native kernel on two broadcast operands: packs the struct of args.h."""

import struct
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from speedtrap.ops.arguments import FLOAT_CODES, stream_of
from speedtrap.ops.elementwise.launch import Axes, as_binary, merged_axes
from speedtrap.ops.hot_path import empty_on_gpu, form_test
from speedtrap.toolchains.native import Call, Library, NativeProgram

Function = Callable[[Tensor, Tensor], Tensor]

_MOST_AXES = 8
_MOST_SHAPES, _MOST_FORMS = 1024, 8
_ARGUMENTS = struct.Struct(f"3QqQ{16 + 24 * _MOST_AXES}s")  # The last field is padded with zeros.


def _layout(out: Tensor, axes: Axes) -> bytes:
    """`BinaryArgs` from `dtype` on."""
    how = FLOAT_CODES[out.dtype], torch.get_num_threads()
    return struct.pack(f"2i{1 + 3 * len(axes)}q", *how, len(axes), *chain(*axes))


def _any_operands(call: Call) -> Function:
    def run(a: Tensor, b: Tensor, out: Tensor, axes: Axes) -> None:
        pointers = a.data_ptr(), b.data_ptr(), out.data_ptr()
        call(_ARGUMENTS.pack(*pointers, out.numel(), stream_of(out), _layout(out, axes)))

    return as_binary(run, _MOST_AXES)


def _with_shortcut(call: Call, general: Function) -> Function:
    """A small op on a GPU costs only what the host spends, and a program repeats a few forms of
    operands. So each form is validated and packed once, and found again by the shape of a."""
    known: dict[torch.Size, list[tuple[Any, ...]]] = {}
    pack, forms_of = _ARGUMENTS.pack, known.get
    current_device, stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream
    one_gpu = torch.cuda.device_count() == 1

    def remember(a: Tensor, b: Tensor, out: Tensor) -> None:
        axes = merged_axes(a.shape, a.stride(), b.shape, b.stride())
        if out.numel() and len(axes) <= _MOST_AXES:
            if len(known) >= _MOST_SHAPES:
                known.clear()
            result = tuple(out.shape), out.stride(), out.dtype, out.numel()
            form = form_test((a, b)), out.get_device(), *result, _layout(out, axes)
            known[a.shape] = [form, *forms_of(a.shape, [])[: _MOST_FORMS - 1]]

    def binary(a: Tensor, b: Tensor) -> Tensor:
        try:
            forms = forms_of(a.shape, ())
        except (AttributeError, RuntimeError):  # No dense tensor: `general` says which.
            forms = ()
        for fits, device, shape, strides, dtype, count, layout in forms:
            if fits(a, b) and (one_gpu or device == current_device()):
                out = empty_on_gpu(shape, strides, dtype)
                call(
                    pack(a.data_ptr(), b.data_ptr(), out.data_ptr(), count, stream(device), layout)
                )
                return out
        out = general(a, b)
        remember(a, b, out)
        return out

    return binary


def native_program(library: Library, shortcut: bool = False) -> NativeProgram:
    def bind() -> Function:
        general = _any_operands(library.call)
        return _with_shortcut(library.call, general) if shortcut else general

    return NativeProgram([library], bind)
