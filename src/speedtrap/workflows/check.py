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
from speedtrap.runner import zygote
from speedtrap.runner.entrant import Entrant, Standing, stopping
from speedtrap.runner.heat import Heats
from speedtrap.runner.scouts import scouting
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


def _declined(standing: Standing) -> bool:
    return any(finding.kind == "declined" for finding in standing.findings)


def overall(standings: Sequence[Standing]) -> Standing:
    """A declined case is no failure, unless every case is declined."""
    judged = [it for it in standings if it.verdict != "unjudged"]
    total = Standing((judged or standings)[-1].case)
    if judged:
        total.max_difference = judged[-1].max_difference
        total.allowance_used = max(it.allowance_used or 0.0 for it in judged)
    findings = [finding for it in standings for finding in it.findings]
    by_kind: dict[str, Finding] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, finding)
    if first := by_kind.get("declined"):
        text = (
            f"declined {sum(map(_declined, standings))} of {len(standings)} cases: {first.message}"
        )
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
    heats: Heats, entrant: Entrant, cases: Sequence[Case], progress: Progress = silent
) -> list[Standing]:
    """One for each case, up to the first that fails. `overall` sums them up."""
    standings = []
    for index, case in enumerate(cases):
        progress(f"{entrant.label}: {case}", index / len(cases))
        entrant.begin(case)
        heats.examine([entrant], case)
        standings.append(entrant.standing)
        if entrant.broken or entrant.standing.verdict == "fail":
            break
    return standings


def _compile_anyway(entrant: Entrant) -> None:
    """A file that cannot run here can still show its compiler's errors."""
    try:
        for unit in entrant.kernel.program.units() if entrant.spec.path else ():
            unit.build()
    except BuildError as error:
        entrant.broken = WorkerFailure("build", str(error))
    except Unavailable:
        pass


def _result(op: Op, entrant: Entrant, standings: Sequence[Standing], planned: int) -> CheckResult:
    total = overall(standings)
    return CheckResult(
        op=op.name,
        kernel=entrant.label,
        device=entrant.device,
        precision=entrant.kernel.precision,
        verdict=total.verdict,
        findings=[
            it if it.severity == "error" or it.kind == "declined" else replace(it, case=None)
            for it in total.findings
        ],
        passed=sum(it.verdict == "pass" for it in standings),
        declined=sum(map(_declined, standings)),
        cases=max(planned, len(standings)),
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
    zygote.start()
    spec = kernel_spec(choose_problem(op, problem, set, [kernel]), kernel, precision)
    task = spec.problem.load()
    device = choose_device(device, spec.load(task).devices)
    entrant = Entrant(spec, task, device, timeout, no_library)
    options = CaseOptions(shape, shapes, suite, dtype, layout, option, from_model, distribution)
    recorder = Recorder(task, device, seed, out) if out is not None else None
    common = {"device": device, "precision": precision, "no-library": no_library, "seed": seed}
    flags = {
        **problem_flags(task),
        "shape": [*dict.fromkeys(it.size for it in options.listed(task, entrant.kernel.dtypes[0]))],
        "dtype": options.dtypes(task),
        "layout": many(layout),
        "option": spelled(assignments(option, "--option")),
        "distribution": distribution,
        "only": only,
        "huge": huge or None,
        "sanitize": sanitize,
    }
    command = command_line(["check", str(kernel)], flags | common)
    heats = Heats(task, device, seed)
    with stopping([entrant]):
        if entrant.broken:
            _compile_anyway(entrant)
        cases = cases_to_check(task, entrant, options, only)
        with scouting(entrant, cases):
            standings = examine_all(heats, entrant, cases, progress)
        if huge is not False and overall(standings).verdict == "pass" and (huge or not only):
            progress(f"{entrant.label}: huge cases", 1)
            standings += try_huge_cases(heats, entrant, task, standings, demanded=bool(huge))
        if entrant.standing.verdict == "fail" and standings[-1] is entrant.standing:
            progress(f"{entrant.label}: looking for the smallest failing case", 1)
            explain(entrant, task, str(kernel), common, command)
    if sanitize and overall(standings).verdict == "pass":
        progress(f"{entrant.label}: compute-sanitizer", 1)
        passed = [it.case for it in standings if it.verdict == "pass"]
        standings[-1].findings += sanitizer.sanitize(entrant, task, passed, 5 * timeout)
    if recorder:
        recorder.store(entrant, recorder.verdict(entrant, overall(standings), command))
    return _result(task, entrant, standings, len(cases))
