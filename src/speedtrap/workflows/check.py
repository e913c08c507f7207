"""`check`: are these kernels right? Each kernel is one job."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.errors import Unavailable
from speedtrap.core.record import ALL_INPUTS
from speedtrap.formats.callables.files import FUNCTION_SUFFIX, Sendable, sending, source_of
from speedtrap.formats.loose import is_file_name
from speedtrap.formats.problem import Problem
from speedtrap.formats.source import takes_triton_as_it_is
from speedtrap.formats.spec import Assignments
from speedtrap.ops.registry import op_names
from speedtrap.runner import fork_server, warm_workers
from speedtrap.workflows.cases import Shape
from speedtrap.workflows.dispatch import Dispatch, Plan, Task
from speedtrap.workflows.executors import open_executor
from speedtrap.workflows.executors.job import Job, Reply
from speedtrap.workflows.jobs.build import build_kernels
from speedtrap.workflows.jobs.check import CheckResult, check_kernel
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.request import DEFAULT_TIMEOUT, Request
from speedtrap.workflows.screening import Screening, screen, with_op

_COMPILED = ("cuda", "cpp", "mojo")


def exit_status(results: Sequence[CheckResult]) -> int:
    verdicts = {result.verdict for result in results}
    return 1 if "fail" in verdicts else 3 if "unjudged" in verdicts else 0


def check_task(
    dispatch: Dispatch, request: Request, on_result: Callable[[CheckResult], None]
) -> Task:
    """For a request that names one kernel."""

    def then(reply: Reply) -> None:
        if reply.data:
            on_result(CheckResult.from_json(reply.data))
        else:
            on_result(CheckResult.of_failure(reply.records[0]))

    job = Job.of(check_kernel, request=request, prestart_on=dispatch.executor.device)
    return Task(request.each_setting()[0], job, then, blame=request.kernels[0])


def _build_ahead(
    dispatch: Dispatch, request: Request, found: Screening, progress: Progress
) -> None:
    compiled = [name for name, kernel in found.kernels.items() if kernel.language in _COMPILED]
    files = list(filter(is_file_name, compiled))
    if request.run.executor == "local" and len(files) > 1:
        progress(f"building {len(files)} kernels", 0)
        request = request.but(kernel=files).each_setting()[0]
        job = Job.of(build_kernels, request=request, device=dispatch.executor.device)
        with suppress(Unavailable):  # The checks will find the kernel that is at fault.
            dispatch.ask(request, job)


def run_check(
    request: Request,
    on_result: Callable[[CheckResult], None] = lambda result: None,
    progress: Progress = silent,
) -> list[CheckResult]:
    """One result for each kernel, in their order. `on_result` gets them as they come."""
    names, found, run = list(dict.fromkeys(request.kernels)), screen(request), request.run
    results: dict[str, CheckResult] = {}

    def note(name: str, result: CheckResult) -> None:
        results[name] = result
        on_result(result)

    def task_for(name: str) -> Task:
        named = with_op(request, [name] if name in found.kernels else [*found.kernels])
        task = check_task(dispatch, named.but(kernel=name), partial(note, name))
        return replace(task, work=found.unusable.get(name, task.work))

    executor = None if run.executor == "local" and len(names) == 1 else run.executor
    device = found.device(request.judge.device)
    with open_executor(executor, run.address, device, isolate=True) as opened:
        dispatch = Dispatch(opened, run)
        _build_ahead(dispatch, request, found, progress)
        dispatch.run([Plan([task_for(name) for name in names])], progress)
    return [results[name] for name in names]


def keep_warm(request: Request, result: CheckResult) -> None:
    """Starts a worker for the next version of the kernel that gave this result."""
    path = Path(request.kernels[0])
    if is_file_name(str(path)) and not any(it.kind == "unavailable" for it in result.findings):
        source = source_of(path) if path.suffix == FUNCTION_SUFFIX else path
        index = torch.cuda.current_device() if result.device == "cuda" else 0
        triton = takes_triton_as_it_is(str(source))
        op = result.op if result.op in op_names() else "matmul"  # It shares much with any other.
        warm_workers.prestart(
            result.device,
            request.judge.timeout,
            index,
            triton,
            count=1 + triton,
            op=op if result.device == "cuda" else None,
        )


def check(
    kernel: Sendable,
    *,
    op: str | None = None,
    problem: Problem | str | Path | None = None,
    set: Assignments = None,
    workloads: str | Path | None = None,
    backward: bool = False,
    device: str | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    shapes: str | Path | None = None,
    suite: str | Sequence[str] | None = None,
    from_model: str | Path | None = None,
    dtype: Any = None,
    layout: str | Sequence[str] | None = None,
    option: Assignments = None,
    distribution: str | None = None,
    inputs: str = ALL_INPUTS,
    only: bool = False,
    huge: bool | None = None,
    precision: str | None = None,
    no_library: bool = False,
    sanitize: bool = False,
    seed: int = 0,
    timeout: float = DEFAULT_TIMEOUT,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> CheckResult:
    """Judge a kernel, as a name, a file or a function. The result is true only if it passed.

    The options are those of `speedtrap check`.
    """
    options = dict(locals())
    del options["progress"]
    fork_server.start()
    with sending() as send:
        options |= {"kernel": [send.kernel(kernel)], "problem": send.problem(problem)}
        (result,) = run_check(request := Request.from_keywords(**options), progress=progress)
        keep_warm(request, result)
        return replace(result, findings=send.without_repeats(result.findings))
