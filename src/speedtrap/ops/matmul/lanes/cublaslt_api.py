"""As much of cuBLASLt's C API as a bf16 product needs. It is the copy that PyTorch has loaded."""

import ctypes
import weakref
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import LaunchError, Unavailable, Unsupported
from speedtrap.library.arguments import stream_of

ALIGN = 16
_WORKSPACE_BYTES = 32 << 20
_MOST_CANDIDATES = 8

# From cublasLt.h and library_types.h.
_FP32, _BF16, _COMPUTE_FP32 = 0, 14, 68
_TRANSPOSES = (3, 4)
_MAX_WORKSPACE, _REDUCTIONS, _ALIGNMENTS = 1, 3, (5, 6, 7, 8)
_REDUCE_IN_FP32 = 2
_NOT_SUPPORTED = 15


class Candidate(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace_bytes", c_size_t),
        ("state", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


@cache
def library() -> ctypes.CDLL:
    if torch.version.cuda is None:
        raise Unavailable("cuBLASLt comes with a CUDA build of PyTorch, and this is none")
    try:
        return ctypes.CDLL(f"libcublasLt.so.{torch.version.cuda.split('.')[0]}")
    except OSError as error:
        raise Unavailable(f"cuBLASLt does not load: {error}") from error


def _call(name: str, *arguments: Any) -> None:
    status = getattr(library(), f"cublasLt{name}")(*arguments)
    if status == _NOT_SUPPORTED:
        raise Unsupported("cuBLASLt does not support these inputs")
    if status:
        raise LaunchError(f"cublasLt{name} failed with status {status}")


class _Object(c_void_p):
    """One of cuBLASLt's opaque objects, destroyed along with this."""

    def __init__(self, kind: str, *arguments: Any) -> None:
        self._kind = kind
        _call(f"{kind}Create", byref(self), *arguments)
        weakref.finalize(self, _call, f"{kind}Destroy", c_void_p(self.value)).atexit = False

    def set(self, attribute: int, value: c_uint32 | c_uint64) -> None:
        size = c_size_t(ctypes.sizeof(value))
        _call(f"{self._kind}SetAttribute", self, attribute, byref(value), size)


@cache
def _handle(device: int) -> _Object:
    return _Object("")


Layout = tuple[tuple[int, ...], tuple[int, ...]]
"""The shape and strides of a row-major or column-major matrix."""


def _describe(layout: Layout) -> tuple[_Object, bool]:
    """The memory as a column-major matrix, and whether that is the matrix itself."""
    (rows, cols), (row_stride, col_stride) = layout
    by_columns = col_stride != 1
    height, width, stride = (rows, cols, col_stride) if by_columns else (cols, rows, row_stride)
    sizes = c_uint64(height), c_uint64(width), c_int64(stride)
    return _Object("MatrixLayout", _BF16, *sizes), by_columns


class Product:
    """c = a @ b for one set of layouts. cuBLASLt is column-major, so it computes bᵀ @ aᵀ."""

    def __init__(self, device: int, a: Layout, b: Layout, c: Layout) -> None:
        self._handle = _handle(device)
        self._operation = _Object("MatmulDesc", _COMPUTE_FP32, _FP32)
        self._layouts, transposed = zip(*map(_describe, (b, a, c)), strict=True)
        for attribute, flag in zip(_TRANSPOSES, transposed[:2], strict=True):
            self._operation.set(attribute, c_uint32(flag))

    def candidates(self) -> list[Candidate]:
        """In the heuristic's order. None of them rounds partial sums to bf16."""
        wishes = _Object("MatmulPreference")
        wishes.set(_MAX_WORKSPACE, c_uint64(_WORKSPACE_BYTES))
        wishes.set(_REDUCTIONS, c_uint32(_REDUCE_IN_FP32))
        for attribute in _ALIGNMENTS:
            wishes.set(attribute, c_uint32(ALIGN))
        found, count = (Candidate * _MOST_CANDIDATES)(), c_int()
        problem = (self._handle, self._operation, *self._layouts, self._layouts[2])
        _call("MatmulAlgoGetHeuristic", *problem, wishes, len(found), found, byref(count))
        usable = [it for it in found[: count.value] if it.state == 0]
        if not usable:
            raise Unsupported("cuBLASLt has no algorithm for these inputs")
        return usable

    def run(self, candidate: Candidate, a: Tensor, b: Tensor, c: Tensor) -> None:
        workspace = c.new_empty(candidate.workspace_bytes, dtype=torch.uint8)
        left, right, out = (
            (c_void_p(x.data_ptr()), layout)
            for x, layout in zip((b, a, c), self._layouts, strict=True)
        )
        _call(
            "Matmul",
            *(self._handle, self._operation, byref(c_float(1)), *left, *right),
            *(byref(c_float(0)), *out, *out, byref(candidate)),
            *(c_void_p(workspace.data_ptr()), c_size_t(len(workspace)), c_void_p(stream_of(c))),
        )
