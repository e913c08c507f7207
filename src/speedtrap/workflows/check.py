"""`check`: is this kernel right?"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import BuildError, Unavailable, UsageError
from speedtrap.core.op import Op
from speedtrap.core.record import Finding, Verdict
from speedtrap.formats.spec import Assignments, assignments, choose_problem, kernel_spec
from speedtrap.judge import libraries
from speedtrap.runner import fork_server
from speedtrap.runner.contender import CaseResult, Contender, stopping
from speedtrap.runner.harness import Harness
from speedtrap.runner.precompile import precompiling
from speedtrap.runner.worker import WorkerFailure
from speedtrap.workflows import sanitize as sanitizer
from speedtrap.workflows.cases import CaseOptions, Shape, cases_to_check, many
from speedtrap.workflows.commands import command_line, problem_flags, spelled
from speedtrap.workflows.explaining import explain
from speedtrap.workflows.huge import try_huge_cases
from speedtrap.workflows.machine import choose_device
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.recording import Recorder

DEFAULT_TIMEOUT = 120.0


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
    """All that were planned: a check stops at the first failure."""
    allowance_used: float | None

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def check_timeout(timeout: float) -> None:
    if not 0 < timeout <= 86400:
        raise UsageError(f"timeout must be above 0 and at most 86400 seconds, not {timeout}")


def _declined(case_result: CaseResult) -> bool:
    return any(finding.kind == "declined" for finding in case_result.findings)


def overall(case_results: Sequence[CaseResult]) -> CaseResult:
    """A declined case is no failure, unless every case is declined."""
    judged = [it for it in case_results if it.verdict != "unjudged"]
    total = CaseResult((judged or case_results)[-1].case)
    if judged:
        total.max_difference = judged[-1].max_difference
        total.allowance_used = max(it.allowance_used or 0.0 for it in judged)
    findings = [finding for it in case_results for finding in it.findings]
    by_kind: dict[str, Finding] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, finding)
    if first := by_kind.get("declined"):
        declined = sum(map(_declined, case_results))
        text = f"declined {declined} of {len(case_results)} cases: {first.message}"
        severity: Any = "note" if judged or "unavailable" in by_kind else "error"
        by_kind["declined"] = Finding("declined", text, severity, first.case)
    if (first := by_kind.get("library-call")) and first.severity == "note":
        calls = {call for it in findings for call in it.details.get("calls", ())}
        by_kind["library-call"] = libraries.findings(calls, forbidden=False)[0]
    total.findings = sorted(by_kind.values(), key=lambda finding: finding.severity != "error")
    if any(finding.severity == "error" for finding in total.findings):
        total.verdict = "fail"
    elif "unavailable" in by_kind:
        total.verdict = "unjudged"
    return total


def examine_all(
    harness: Harness, contender: Contender, cases: Sequence[Case], progress: Progress = silent
) -> list[CaseResult]:
    """One for each case, up to the first that fails. `overall` sums them up."""
    case_results = []
    for index, case in enumerate(cases):
        progress(f"{contender.label}: {case}", index / len(cases))
        contender.begin(case)
        harness.examine([contender], case)
        case_results.append(contender.result)
        if contender.broken or contender.result.verdict == "fail":
            break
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
    total = overall(case_results)
    return CheckResult(
        op=op.name,
        kernel=contender.label,
        device=contender.device,
        precision=contender.kernel.precision,
        verdict=total.verdict,
        findings=[
            it if it.severity == "error" or it.kind == "declined" else replace(it, case=None)
            for it in total.findings
        ],
        passed=sum(it.verdict == "pass" for it in case_results),
        declined=sum(map(_declined, case_results)),
        cases=max(planned, len(case_results)),
        allowance_used=total.allowance_used,
    )


def check(
    kernel: str | Path,
    *,
    op: str | None = None,
    problem: str | Path | None = None,
    set: Assignments = None,
    device: str | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    shapes: str | Path | None = None,
    suite: str | Sequence[str] | None = None,
    from_model: str | Path | None = None,
    dtype: Any = None,
    layout: str | Sequence[str] | None = None,
    option: Assignments = None,
    distribution: str | None = None,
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
    """Judge a kernel, given by name or as a file. The result is true only if it passed.

    The options are those of `speedtrap check`.
    """
    check_timeout(timeout)
    fork_server.start()
    spec = kernel_spec(choose_problem(op, problem, set, [kernel]), kernel, precision)
    task = spec.problem.load()
    device = choose_device(device, spec.load(task).devices)
    contender = Contender(spec, task, device, timeout, no_library)
    options = CaseOptions(shape, shapes, suite, dtype, layout, option, from_model, distribution)
    recorder = Recorder(task, device, seed, out) if out is not None else None
    common = {"device": device, "precision": precision, "no-library": no_library, "seed": seed}
    flags = {
        **problem_flags(task),
        "shape": [
            *dict.fromkeys(it.size for it in options.listed(task, contender.kernel.dtypes[0]))
        ],
        "dtype": options.dtypes(task),
        "layout": many(layout),
        "option": spelled(assignments(option, "--option")),
        "distribution": distribution,
        "only": only,
        "huge": huge or None,
        "sanitize": sanitize,
    }
    command = command_line(["check", str(kernel)], flags | common)
    harness = Harness(task, device, seed)
    with stopping([contender]):
        if contender.broken:
            _compile_anyway(contender)
        cases = cases_to_check(task, contender, options, only)
        with precompiling(contender, cases):
            case_results = examine_all(harness, contender, cases, progress)
        if huge is not False and overall(case_results).verdict == "pass" and (huge or not only):
            progress(f"{contender.label}: huge cases", 1)
            case_results += try_huge_cases(
                harness, contender, task, case_results, demanded=bool(huge)
            )
        if contender.result.verdict == "fail" and case_results[-1] is contender.result:
            progress(f"{contender.label}: looking for the smallest failing case", 1)
            explain(contender, task, str(kernel), common, command)
    if sanitize and overall(case_results).verdict == "pass":
        progress(f"{contender.label}: compute-sanitizer", 1)
        passed = [it.case for it in case_results if it.verdict == "pass"]
        case_results[-1].findings += sanitizer.sanitize(contender, task, passed, 5 * timeout)
    if recorder:
        recorder.store(contender, recorder.verdict(contender, overall(case_results), command))
    return _result(task, contender, case_results, len(cases))
