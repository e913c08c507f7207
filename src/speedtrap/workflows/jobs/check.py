"""The job that judges one kernel on all its cases."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.dtypes import lowest_class
from speedtrap.core.errors import BuildError, Unavailable
from speedtrap.core.op import Op
from speedtrap.core.record import ALL_INPUTS, Finding, Record, Verdict
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.spec import combinations, kernel_spec
from speedtrap.judge import libraries
from speedtrap.judge.comparison import DOUBTS
from speedtrap.runner import warm_workers
from speedtrap.runner.contender import CaseResult, Contender, retire_all, stop_all, stopping
from speedtrap.runner.harness import Harness
from speedtrap.runner.precompile import precompiling
from speedtrap.runner.worker import WorkerFailure
from speedtrap.workflows import sanitize as sanitizer
from speedtrap.workflows.cases import cases_to_check, many
from speedtrap.workflows.commands import command_line, problem_flags, spelled
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.explaining import explain
from speedtrap.workflows.huge import try_huge_cases
from speedtrap.workflows.machine import choose_device
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.recording import Recorder
from speedtrap.workflows.reports import check_html, check_text
from speedtrap.workflows.request import Request


@dataclass(frozen=True)
class CheckResult:
    op: str
    kernel: str
    device: str
    precision: str
    verdict: Verdict
    findings: list[Finding]
    passed: int
    declined: int
    cases: int
    """All that were planned, less those dropped: a check stops at the first failure."""
    allowance_used: float | None
    dropped: int = 0
    """The cases that turned out unable to tell right from wrong."""
    inputs: str = ALL_INPUTS

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return check_text(self)

    def _repr_html_(self) -> str:
        return check_html(self)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "CheckResult":
        return cls(**{**data, "findings": [Finding(**finding) for finding in data["findings"]]})

    @classmethod
    def of_failure(cls, record: Record) -> "CheckResult":
        """Of a kernel on which no judge gave a verdict."""
        facts = (record.op, record.kernel, record.machine["device"], record.precision)
        return cls(*facts, record.verdict, record.findings, 0, 0, 0, None, inputs=record.inputs)


def overall(case_results: Sequence[CaseResult]) -> CaseResult:
    """A declined case is no failure, unless every case is declined. A case that cannot tell right
    from wrong is dropped, and with none left there is no verdict."""
    judged = [it for it in case_results if it.verdict != "unjudged"]
    precision = lowest_class(*(it.precision for it in case_results))
    total = CaseResult((judged or case_results)[-1].case, precision=precision)
    if judged:
        total.max_difference = judged[-1].max_difference
        total.allowance_used = max(it.allowance_used or 0.0 for it in judged)
    # That a stronger case was dropped is not worth a note, as long as another case is left.
    shown = [
        it for it in case_results if not (judged and it.dropped and it.case.distribution != GIVEN)
    ]
    findings = [finding for it in shown for finding in it.findings]
    dropped = any(it.dropped for it in case_results)
    by_kind: dict[str, Finding] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, finding)
    if first := by_kind.get("declined"):
        declined = sum(it.declined for it in case_results)
        text = f"declined {declined} of {len(case_results)} cases: {first.message}"
        severity: Any = "note" if judged or dropped or "unavailable" in by_kind else "error"
        by_kind["declined"] = Finding("declined", text, severity, first.case)
    if (first := by_kind.get("library-call")) and first.severity == "note":
        calls = {call for it in findings for call in it.details.get("calls", ())}
        by_kind["library-call"] = libraries.findings(calls, forbidden=False)[0]
    total.findings = sorted(by_kind.values(), key=lambda finding: finding.severity != "error")
    if any(finding.severity == "error" for finding in total.findings):
        total.verdict = "fail"
    elif "unavailable" in by_kind or not judged:
        total.verdict = "unjudged"
    return total


def examine_all(
    harness: Harness, contender: Contender, cases: Sequence[Case], progress: Progress = silent
) -> list[CaseResult]:
    """One for each case, up to the first that fails. `overall` sums them up."""
    case_results, cases = [], list(cases)
    if cases:
        harness.prepare(contender, cases)
    for index, case in enumerate(cases):
        progress(f"{contender.label}: {case}", index / len(cases))
        contender.begin(case)
        following = cases[index + 1] if index + 1 < len(cases) else None
        harness.examine([contender], case, following)
        case_results.append(contender.result)
        if contender.broken or contender.result.verdict == "fail":
            break
        if contender.result.declined and contender.spec.path and contender.op.dims:
            # This shows whether it was for the values.
            plain = case.but(distribution=GIVEN if contender.spec.problem.outside else "normal")
            cases += [plain] * (plain not in cases)
    return case_results


def _compile_anyway(contender: Contender) -> None:
    """A file that cannot run here can still show its compiler's errors."""
    try:
        for unit in contender.kernel.program.units() if contender.spec.path else ():
            unit.build()
    except BuildError as error:
        contender.broken = WorkerFailure("build", str(error))
    except Unavailable:
        pass


def _result(
    op: Op, contender: Contender, case_results: Sequence[CaseResult], planned: int
) -> CheckResult:
    total, dropped = overall(case_results), sum(it.dropped for it in case_results)
    return CheckResult(
        op=op.name,
        kernel=contender.label,
        device=contender.device,
        precision=total.precision,
        verdict=total.verdict,
        findings=[
            it
            if it.severity == "error" or it.kind in ("declined", *DOUBTS)
            else replace(it, case=None)
            for it in total.findings
        ],
        passed=sum(it.verdict == "pass" for it in case_results),
        declined=sum(it.declined for it in case_results),
        cases=max(planned, len(case_results)) - dropped,
        allowance_used=total.allowance_used,
        dropped=dropped,
        inputs=contender.spec.problem.inputs,
    )


def _command(request: Request, op: Op, contender: Contender) -> str:
    options = request.cases
    shapes = (case.size for case in options.listed(op, contender.kernel.dtypes[0]))
    values = (it for each in combinations(options.option, "--option") for it in spelled(each))
    flags = {
        **problem_flags(op),
        "shape": [*dict.fromkeys(shapes)],
        "dtype": options.dtypes(op),
        "layout": many(options.layout),
        "option": [*dict.fromkeys(values)],
        "distribution": options.distribution,
        "only": request.check.only,
        "huge": request.check.huge or None,
        "sanitize": request.check.sanitize,
    }
    return command_line(["check", *request.kernels], flags | request.judge.flags(contender.device))


def _check_setting(
    request: Request, progress: Progress, is_alone: bool
) -> tuple[CheckResult, Reply]:
    """The record is made only if it is to be stored, as describing the machine takes time.

    With `is_alone`, no other job waits for the device.
    """
    (kernel,), judge, options = request.kernels, request.judge, request.cases
    only, huge = request.check.only, request.check.huge
    spec = kernel_spec(request.problem_spec(), kernel, judge.precision)
    task = spec.problem.load()
    device = choose_device(judge.device, spec.load(task).devices)
    contender = Contender(spec, task, device, judge.timeout, judge.no_library)
    recorder = Recorder(task, device, judge.seed) if request.run.out is not None else None
    common, command = judge.flags(device), _command(request, task, contender)
    harness = Harness(task, device, judge.seed)
    with stopping([contender]), ExitStack() as stack:
        if contender.broken:
            _compile_anyway(contender)
        cases = cases_to_check(task, contender, options, only)
        extras = stack.enter_context(precompiling(contender, cases))
        case_results = examine_all(harness, contender, cases, progress)
        if huge is not False and overall(case_results).verdict == "pass" and (huge or not only):
            progress(f"{contender.label}: huge cases", 1)
            case_results += try_huge_cases(
                harness, contender, task, case_results, demanded=bool(huge)
            )
        if contender.result.verdict == "fail" and case_results[-1] is contender.result:
            progress(f"{contender.label}: looking for the smallest failing case", 1)
            explain(contender, task, kernel, common, command)
        (retire_all if is_alone else stop_all)([contender, *extras])
    if request.check.sanitize and overall(case_results).verdict == "pass":
        progress(f"{contender.label}: compute-sanitizer", 1)
        passed = [it.case for it in case_results if it.verdict == "pass"]
        case_results[-1].findings += sanitizer.sanitize(contender, task, passed, 5 * judge.timeout)
    result = _result(task, contender, case_results, len(cases))
    if not recorder:
        return result, Reply()
    record = recorder.verdict(contender, overall(case_results), command)
    return result, Reply([record], recorder.blobs([contender]))


def _combined(results: Sequence[CheckResult]) -> CheckResult:
    """One kernel's results under several settings. The worst verdict holds."""
    worst = min(results, key=lambda it: ("fail", "unjudged", "pass").index(it.verdict))
    known = {finding.kind for finding in worst.findings}
    others = {f.kind: f for it in results for f in it.findings if f.kind not in known}
    shares = [it.allowance_used for it in results if it.allowance_used is not None]
    return replace(
        worst,
        findings=[*worst.findings, *others.values()],
        passed=sum(it.passed for it in results),
        declined=sum(it.declined for it in results),
        dropped=sum(it.dropped for it in results),
        cases=sum(it.cases for it in results),
        allowance_used=max(shares, default=None),
    )


def check_kernel(context: JobContext, request: Request, prestart_on: str | None = None) -> Reply:
    """A record for each setting, and as `data` one `CheckResult` for all.

    In a process that times nothing, `prestart_on` names the device for which the next kernel's
    worker may start meanwhile.
    """
    if prestart_on:
        warm_workers.prestart(prestart_on, request.judge.timeout)
    checked = [
        _check_setting(it, context.progress, not prestart_on) for it in request.each_setting()
    ]
    return Reply(
        [record for _, reply in checked for record in reply.records],
        [blob for _, reply in checked for blob in reply.blobs],
        _combined([result for result, _ in checked]).to_json(),
    )
