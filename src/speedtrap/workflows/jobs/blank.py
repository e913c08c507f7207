"""The job that describes a problem and a machine, for a kernel that no judge could report on."""

from dataclasses import replace

from speedtrap.core.case import Case
from speedtrap.formats.spec import kernel_spec
from speedtrap.library.baselines import EAGER
from speedtrap.runner.contender import CaseResult, Contender
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.machine import choose_device
from speedtrap.workflows.recording import Recorder
from speedtrap.workflows.request import Request


def blank_record(context: JobContext, request: Request, case: Case | None) -> Reply:
    """A record that names no kernel yet. With no case, it takes the problem's first."""
    spec, device = request.problem_spec(), choose_device(request.judge.device)
    op = spec.load()
    case = case or op.bench_cases(op.default_dtype(device), device)[0]
    contender = Contender(kernel_spec(spec, EAGER), op, device, request.judge.timeout)
    recorder = Recorder(op, device, request.judge.seed)
    record = recorder.verdict(contender, CaseResult(case), "")
    record = replace(record, baseline=False, description="", source={}, data={}, author=None)
    return Reply([record], recorder.blobs([]))
