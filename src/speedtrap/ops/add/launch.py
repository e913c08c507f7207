"""add takes any two tensors that broadcast."""

from speedtrap.ops.elementwise.launch import result_shape

__all__ = ["result_shape"]
