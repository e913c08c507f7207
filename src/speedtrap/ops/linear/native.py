"""Packs the struct of args.h."""

import struct

from torch import Tensor

from speedtrap.ops.linear.launch import ACTIVATION_CODES
from speedtrap.ops.matmul import native as matmul

_EPILOGUE = struct.Struct("=Qi4x")


def pack(
    x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None, out: Tensor
) -> bytes:
    """`LinearArgs`, for matrices x and out."""
    epilogue = _EPILOGUE.pack(0 if bias is None else bias.data_ptr(), ACTIVATION_CODES[activation])
    return matmul.pack(x, weight.mT, out) + epilogue
