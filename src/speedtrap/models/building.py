"""Builds a model's small kernels side by side. Its first call would build them one by one."""

from collections.abc import Iterator
from contextlib import suppress

import torch
from torch import nn

from speedtrap.core.dtypes import dtype_name
from speedtrap.core.errors import BuildError, Unavailable
from speedtrap.models.report import Report
from speedtrap.ops.matmul.cuda.planner_library import PLANNER
from speedtrap.ops.registry import get_op, op_names
from speedtrap.ops.row_group.declare import CUDA
from speedtrap.toolchains.native import Binary
from speedtrap.toolchains.nvrtc import HOPPER, Cubin, architecture_of
from speedtrap.toolchains.parallel import build_ahead


def small_binaries(report: Report, dtype: str, architecture: str) -> Iterator[Binary]:
    """Those of the norms and other row kernels, and the GEMM's planner. Which cubins the products
    and attention need is known only at their first call, which builds them side by side too."""
    for name in sorted(report.ops.intersection(op_names())):
        kernel = get_op(name).kernels.get(CUDA)
        cubins = [it for it in kernel.program.units() if isinstance(it, Cubin)] if kernel else []
        for cubin in cubins:
            if (cubin.architecture, cubin.defines.get("DTYPE")) == (architecture, dtype):
                yield cubin
    if "linear" in report.ops and architecture == HOPPER:
        yield PLANNER


def build_small_kernels(model: nn.Module, report: Report) -> None:
    """For the GPU and dtype that its weights have now. A call reports any build that fails."""
    weights = (it for it in model.parameters() if it.is_cuda and it.is_floating_point())
    if (weight := next(weights, None)) is None or not torch.cuda.is_available():
        return
    architecture = architecture_of(torch.cuda.get_device_capability(weight.device))
    with suppress(BuildError, Unavailable):
        binaries = small_binaries(report, dtype_name(weight.dtype), architecture)
        build_ahead(binaries, "this model")
