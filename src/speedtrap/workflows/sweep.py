"""A folder of solutions against a folder of problems, summed up as fast_p."""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speedtrap.core.errors import SpeedtrapError, UsageError
from speedtrap.core.record import Finding, Record, Verdict
from speedtrap.formats.loose import is_file_name
from speedtrap.formats.outside.detect import load_problem
from speedtrap.formats.outside.folders import pairs, problems_in, task_of
from speedtrap.formats.source import parse_assignment
from speedtrap.library.baselines import EAGER
from speedtrap.timing.stats import MARGIN
from speedtrap.workflows.bench import exit_status, plan_races
from speedtrap.workflows.cases import many
from speedtrap.workflows.check import check_task
from speedtrap.workflows.dispatch import Dispatch, Plan
from speedtrap.workflows.executors import open_executor
from speedtrap.workflows.jobs.check import CheckResult
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.request import Request

THRESHOLDS = (1.0, 1.5, 2.0)
_VERDICTS: dict[int, Verdict] = {0: "pass", 1: "fail", 3: "unjudged"}


@dataclass
class Attempt:
    """One solution of one problem."""

    problem: str
    kernel: str
    verdict: Verdict
    findings: list[Finding]
    speedup: float | None = None
    """Over eager PyTorch: the geometric mean over the problem's cases."""
    proven: float | None = None
    """The speedup that it surely exceeds: the low end of the interval, less the margin."""
    lines: list[dict[str, Any]] = field(default_factory=list)
    """What `--json` prints for it."""


def _checked(name: str, result: CheckResult) -> Attempt:
    return Attempt(name, result.kernel, result.verdict, result.findings, lines=[result.to_json()])


def _raced(name: str, kernel: str, records: Sequence[Record]) -> Attempt:
    own = [it for it in records if not it.baseline] or [it for it in records if it.kernel == kernel]
    findings = [finding for it in own for finding in it.findings]
    attempt = Attempt(name, own[0].kernel, _VERDICTS[exit_status(own)], findings)
    attempt.lines = [it.to_json() for it in records]
    if attempt.verdict == "pass" and all(EAGER in it.speedup for it in own):
        ratios = [it.speedup[EAGER] for it in own]
        attempt.speedup = statistics.geometric_mean(it.median for it in ratios)
        margin = 1 + MARGIN[own[0].machine["device"]]
        attempt.proven = statistics.geometric_mean(it.low for it in ratios) / margin
    return attempt


def _unjudged(name: str, kernel: str, error: SpeedtrapError) -> Attempt:
    why, label = Finding("unavailable", str(error), "note"), Path(kernel).stem
    line = {"op": name, "kernel": label, "verdict": "unjudged", "findings": [vars(why)]}
    return Attempt(name, label, "unjudged", [why], lines=[line])


def _plan(
    dispatch: Dispatch, request: Request, name: str, timed: bool, note: Callable[[Attempt], None]
) -> Plan:
    """For one solution. An error leaves it unjudged, and does not stop the others."""
    (kernel,) = request.kernels
    records: list[Record] = []
    results: list[CheckResult] = []

    def on_end(error: SpeedtrapError | None) -> None:
        if error:
            note(_unjudged(name, kernel, error))
        else:
            note(_raced(name, kernel, records) if timed else _checked(name, results[0]))

    if timed:
        return Plan(plan_races(dispatch, request, lambda _, made: records.extend(made)), on_end)
    return Plan([check_task(dispatch, request, results.append)], on_end)


def settings_by_problem(
    problems: Sequence[Path], given: Iterable[str] | None
) -> dict[Path, list[str]]:
    """Each problem gets the settings that it has a name for. Some problem must have each."""
    texts = {text: parse_assignment(text, "--set")[0] for text in given or ()}
    taken: dict[Path, list[str]] = {}
    for problem in problems:
        try:
            known = load_problem(problem.absolute(), {}).settable() if texts else []
        except SpeedtrapError:
            known = []  # Its own turn will report why.
        taken[problem] = [text for text, name in texts.items() if name in known]
    for text in texts.keys() - {text for it in taken.values() for text in it}:
        raise UsageError(f"no problem in the folder has a setting {texts[text]!r}")
    return taken


def name_in(folder: Path, problem: Path) -> str:
    return str(task_of(problem).relative_to(folder))


def summary(problems: Sequence[str], attempts: Sequence[Attempt]) -> dict[str, Any]:
    """fast_p is the share of all the problems with a right solution over p times as fast as eager
    PyTorch; fast_0 counts every right one. A problem with no solution counts against them."""
    best = dict.fromkeys(problems, -math.inf)
    for it in attempts:
        if it.verdict == "pass":
            best[it.problem] = max(best[it.problem], it.proven or 0.0)
    timed = any(it.proven for it in attempts)
    shares = {"0": sum(it >= 0 for it in best.values())}
    shares |= {f"{p:g}": sum(it > p for it in best.values()) for p in THRESHOLDS if timed}
    return {
        "problems": len(problems),
        "unsolved": len(best.keys() - {it.problem for it in attempts}),
        "solutions": len(attempts),
        **{
            verdict: sum(it.verdict == verdict for it in attempts) for verdict in _VERDICTS.values()
        },
        "fast_p": {p: count / len(problems) for p, count in shares.items()},
    }


def sweep(
    request: Request,
    timed: bool,
    on_attempt: Callable[[Attempt], None],
    progress: Progress = silent,
) -> dict[str, Any]:
    """The request's kernels are folders of solutions, or baselines by name. Each is raced if
    `timed`, else checked. Returns the summary, with the `strays` that fit no problem."""
    assert request.problem.problem is not None
    folder, run = Path(request.problem.problem), request.run
    work: dict[Path, list[str]] = {problem: [] for problem in problems_in(folder)}
    strays: list[Path] = []
    for kernel in request.kernels:
        if Path(kernel).is_dir():
            found, unpaired = pairs(folder, Path(kernel))
            strays += unpaired
        elif is_file_name(kernel):
            raise UsageError(f"{folder} is a folder of problems, so {kernel} must be a folder too")
        for problem in work:
            work[problem] += map(str, found[problem]) if Path(kernel).is_dir() else [kernel]
    jobs = [(problem, kernel) for problem in work for kernel in work[problem]]
    if not jobs:
        raise UsageError(f"no solution has the name or the number of a problem in {folder}")
    settings, attempts = settings_by_problem([*work], many(request.problem.set)), list[Attempt]()

    def note(done: Attempt) -> None:
        attempts.append(done)
        on_attempt(done)

    with open_executor(run.executor, run.address, request.judge.device) as executor:
        dispatch, plans = Dispatch(executor, run), []
        for problem, kernel in jobs:
            one = request.but(kernel=kernel, problem=problem, set=settings[problem])
            plans.append(_plan(dispatch, one, name_in(folder, problem), timed, note))
        dispatch.run(plans, progress)
    names = [name_in(folder, problem) for problem in work]
    return summary(names, attempts) | {"strays": [*map(str, strays)]}
