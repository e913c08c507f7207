"""The code that cards before Hopper run: no clusters, and no dependent launch.

A cubin for sm_80 does not load on later cards, so its PTX is assembled for the card at hand.
"""

import subprocess
from functools import cache

import pytest
import torch
from support import findings_of

from speedtrap.library.prepared import PreparedKernel
from speedtrap.ops.registry import get_op
from speedtrap.toolchains.cuda import find_tool
from speedtrap.toolchains.nvrtc import AMPERE, Cubin

KERNELS = {
    "add": "cuda_vector",
    "mul": "cuda_vector",
    "softmax": "cuda_rows",
    "rms_norm": "cuda_rows",
    "add_layer_norm": "cuda_rows",
}


class Reassembled(Cubin):
    def flags(self):
        return ["-std=c++17", "-arch=compute_80", "-default-device"]

    def inputs(self):
        return [*super().inputs(), self.architecture]

    def compile(self, arguments, scratch):
        *options, target = arguments
        ptx = scratch / "kernel.ptx"
        log = super().compile([*options, str(ptx)], scratch)
        assert ".target sm_80" in ptx.read_text() and "griddepcontrol" not in ptx.read_text()
        command = [find_tool("ptxas"), f"-arch=sm_{self.architecture}", ptx, "-o", target]
        subprocess.run(command, check=True)
        return log


@cache
def reassembled(op, dtype, architecture):
    units = get_op(op).kernel(KERNELS[op]).program.units()
    (cubin,) = [
        it
        for it in units
        if isinstance(it, Cubin) and (it.architecture, it.defines["DTYPE"]) == (AMPERE, dtype)
    ]
    return Reassembled(cubin.source, cubin.launcher, cubin.defines, architecture)


@pytest.mark.gpu
@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("name", KERNELS)
def test_the_sm_80_code_is_right(name, dtype):
    if find_tool("ptxas") is None:
        pytest.skip("ptxas is not installed")
    op = get_op(name)
    cubin = reassembled(name, dtype, "{}{}".format(*torch.cuda.get_device_capability()))

    def prepare(steps, *operands):
        op.prepare_native(cubin, steps, *operands)
        # Hopper would start this code early, and it has no instruction to wait with.
        launch = steps.recorded.pop()
        steps.call(torch.cuda.synchronize)
        steps.recorded.append(launch)

    kernel = PreparedKernel(op, prepare)
    for case in op.check_cases(dtype, "cuda"):
        assert findings_of(kernel, name, case, "cuda") == [], case
