"""Declares the CPU kernel of an attention op."""

from dataclasses import replace
from pathlib import Path

from speedtrap.core.kernel import Kernel
from speedtrap.library.native import cpu_kernel
from speedtrap.ops.attention.base import AttentionOp


def rows_kernel(op: AttentionOp) -> Kernel:
    """PyTorch's is faster, so it runs only when named, or in the batch-invariant mode."""
    source, description = Path(__file__).with_name("rows.cpp"), "One query at a time"
    return replace(cpu_kernel(op, "cpu_rows", source, description), automatic=False)
