"""`check`: is this kernel right?"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Finding, Verdict
from speedtrap.formats.spec import ProblemSpec, kernel_spec, problem_of
from speedtrap.runner import zygote
from speedtrap.runner.entrant import Entrant, Standing, stopping
from speedtrap.runner.heat import Heats
from speedtrap.workflows.cases import CaseOptions, Shape, check_fits, many
from speedtrap.workflows.machine import choose_device
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.recording import Recorder, command_line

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


def _overall(standings: Sequence[Standing]) -> Standing:
    """A declined case is no failure, unless every case is declined."""
    last = standings[-1]
    judged = [it for it in standings if it.verdict != "unjudged"]
    declined = [it for it in standings if any(f.kind == "declined" for f in it.findings)]
    total = Standing(judged[-1].case if judged else last.case)
    if judged:
        total.max_difference = judged[-1].max_difference
        total.allowance_used = max(it.allowance_used or 0.0 for it in judged)
    by_kind = {finding.kind: finding for it in reversed(standings) for finding in it.findings}
    if first := by_kind.pop("declined", None):
        text = f"declined {len(declined)} of {len(standings)} cases: {first.message}"
        by_kind["declined"] = Finding("declined", text, "note" if judged else "error", first.case)
    total.findings = sorted(by_kind.values(), key=lambda finding: finding.severity != "error")
    if any(finding.severity == "error" for finding in total.findings):
        total.verdict = "fail"
    elif "unavailable" in by_kind:
        total.verdict = "unjudged"
    return total


def check(
    kernel: str | Path,
    *,
    op: str | None = None,
    device: str | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    shapes: str | Path | None = None,
    suite: str | Sequence[str] | None = None,
    dtype: Any = None,
    precision: str | None = None,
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
    spec = kernel_spec(ProblemSpec(op) if op else problem_of(kernel), kernel, precision)
    problem = spec.problem.load()
    declared = spec.load(problem)
    device = choose_device(device, declared.devices)
    options = CaseOptions(shape, shapes, suite, dtype)
    for refused in set(options.dtypes(problem)) - set(declared.dtypes):
        raise UsageError(f"{declared.name} takes {' or '.join(declared.dtypes)}, not {refused}")
    dtypes = options.dtypes(problem) or list(declared.dtypes)
    named = [case for it in dtypes for case in options.cases(problem, it)]
    cases: list[Case] = [near for case in named for near in problem.neighbours(case)]
    for it in dict.fromkeys(case.dtype for case in named) or dtypes:
        cases += problem.check_cases(it, device)
    cases = sorted(dict.fromkeys(cases), key=lambda case: problem.bytes(case).bit_length() // 8)

    entrant = Entrant(spec, problem, device, timeout)
    if not entrant.broken:
        check_fits(problem, cases, device)
    recorder = Recorder(problem, device, seed, out) if out is not None else None
    heats, standings = Heats(problem, device, seed), []
    with stopping([entrant]):
        for index, case in enumerate(cases):
            progress(f"{entrant.label}: {case}", index / len(cases))
            entrant.begin(case)
            heats.examine([entrant], case)
            standings.append(entrant.standing)
            if entrant.broken or entrant.standing.verdict == "fail":
                break

    total = _overall(standings)
    if recorder:
        sizes = ["x".join(map(str, case.shape.values())) for case in named]
        flags = {
            "op": problem.name,
            "device": device,
            "shape": list(dict.fromkeys(sizes)),
            "dtype": dtypes if many(dtype) else [],
            "precision": precision,
            "seed": seed,
        }
        command = command_line(["check", str(kernel)], flags)
        recorder.store(entrant, recorder.verdict(entrant, total, command))
    passed = sum(it.verdict == "pass" for it in standings)
    declined = sum(any(f.kind == "declined" for f in it.findings) for it in standings)
    return CheckResult(
        op=problem.name,
        kernel=entrant.label,
        device=device,
        precision=declared.precision,
        verdict=total.verdict,
        findings=total.findings,
        passed=passed,
        declined=declined,
        cases=len(cases),
        allowance_used=total.allowance_used,
    )
