"""Calls the C++ API's products on PyTorch's tensors, through from_python.cpp."""

import ctypes

import torch
from cuda.pathfinder import load_nvidia_dynamic_lib

from speedtrap.ops.linear.activations import ACTIVATION_CODES

DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.int32)
"""In the order of `speedtrap::Dtype`."""


class View(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int64),
        ("dims", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 3),
        ("strides", ctypes.c_int64 * 3),
    )


class CppApi:
    def __init__(self, path):
        load_nvidia_dynamic_lib("nvrtc")  # Then the library finds it, with or without a toolkit.
        self.library = ctypes.CDLL(str(path))
        self.library.call_op.restype = ctypes.c_char_p

    def __call__(self, op, *inputs, out):
        """The inputs are those of the Python op."""
        views = [
            View(x.data_ptr(), DTYPES.index(x.dtype), x.dim(), tuple(x.shape), x.stride())
            for x in (*inputs, out)
            if isinstance(x, torch.Tensor)
        ]
        activation = ACTIVATION_CODES[inputs[3]] if op == "linear" else 0
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if out.is_cuda else 0)
        array = (View * len(views))(*views)
        if error := self.library.call_op(op.encode(), array, len(views), activation, stream):
            raise RuntimeError(error.decode())
        return out
