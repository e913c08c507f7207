"""The job that compiles the kernels of a check ahead of it."""

import os

from speedtrap.formats.spec import kernel_spec
from speedtrap.runner.contender import Contender, launch_all, stopping
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.request import Request


def build_kernels(context: JobContext, request: Request, device: str) -> Reply:
    """Loads them side by side, a core each, to fill the caches. A check reports any failure."""
    cores = os.cpu_count() or 1
    for first in range(0, len(request.kernels), cores):
        contenders = []
        for kernel in request.kernels[first : first + cores]:
            spec = request.but(kernel=kernel).problem_spec()
            op = spec.load()
            contender = Contender(kernel_spec(spec, kernel), op, device, request.judge.timeout)
            contender.begin(op.bench_cases(contender.kernel.dtypes[0], device)[0])
            contenders.append(contender)
        with stopping(contenders):
            launch_all(contenders)
    return Reply()
