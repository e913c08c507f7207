"""A folder of solutions against a folder of problems, summed up as fast_p."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from speedtrap.core.errors import SpeedtrapError, StorageError, UsageError
from speedtrap.core.record import Finding, Verdict
from speedtrap.formats.loose import is_file_name
from speedtrap.formats.outside.detect import load_problem
from speedtrap.formats.outside.folders import pairs, problems_in, task_of
from speedtrap.formats.spec import assignments
from speedtrap.ops.baselines import EAGER
from speedtrap.timing.stats import MARGIN
from speedtrap.workflows.bench import bench, exit_status
from speedtrap.workflows.check import check
from speedtrap.workflows.progress import Progress, silent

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


Entry = tuple[Path, str, str, dict[str, Any]]
"""A problem, its name, a solution, and the options to judge it with."""
Run = Callable[[Sequence[Entry], bool, Callable[[Attempt], None], Progress], None]


def _attempt(
    problem: Path, name: str, kernel: str, options: Mapping[str, Any], timed: bool
) -> Attempt:
    if not timed:
        result = check(kernel, **{**options, "problem": problem})
        return Attempt(
            name, result.kernel, result.verdict, result.findings, lines=[result.to_json()]
        )
    records = bench(kernel=kernel, **{**options, "problem": problem})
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


def attempt(entry: Entry, timed: bool) -> Attempt:
    """One bad problem must not cost the others their turn."""
    problem, name, kernel, options = entry
    try:
        return _attempt(problem, name, kernel, options, timed)
    except StorageError:
        raise
    except SpeedtrapError as error:
        why, label = Finding("unavailable", str(error), "note"), Path(kernel).stem
        line = {"op": name, "kernel": label, "verdict": "unjudged", "findings": [vars(why)]}
        return Attempt(name, label, "unjudged", [why], lines=[line])


def one_by_one(
    entries: Sequence[Entry], timed: bool, on_attempt: Callable[[Attempt], None], progress: Progress
) -> None:
    for index, entry in enumerate(entries):
        progress(entry[1], index / len(entries))
        on_attempt(attempt(entry, timed))


def settings_by_problem(problems: Sequence[Path], given: Any) -> dict[Path, dict[str, Any]]:
    """Each problem gets the settings that it has a name for. Some problem must have each."""
    values, taken = assignments(given, "--set"), dict[Path, dict[str, Any]]()
    for problem in problems:
        try:
            known = load_problem(problem.absolute(), {}).settable() if values else []
        except SpeedtrapError:
            known = []  # Its own turn will report why.
        taken[problem] = {name: value for name, value in values.items() if name in known}
    for name in values.keys() - {name for it in taken.values() for name in it}:
        raise UsageError(f"no problem in the folder has a setting {name!r}")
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
    kernels: Sequence[str],
    options: Mapping[str, Any],
    timed: bool,
    on_attempt: Callable[[Attempt], None],
    progress: Progress = silent,
    run: Run = one_by_one,
) -> dict[str, Any]:
    """`kernels` are folders of solutions, or baselines by name; `options` are those of `bench` if
    `timed`, else of `check`. Returns the summary, with the `strays` that fit no problem."""
    folder = Path(options["problem"])
    work: dict[Path, list[str]] = {problem: [] for problem in problems_in(folder)}
    strays: list[Path] = []
    for kernel in kernels:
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
    settings, attempts = settings_by_problem([*work], options.get("set")), list[Attempt]()

    def note(done: Attempt) -> None:
        attempts.append(done)
        on_attempt(done)

    entries = [
        (it, name_in(folder, it), kernel, {**options, "set": settings[it]}) for it, kernel in jobs
    ]
    run(entries, timed, note, progress)
    names = [name_in(folder, problem) for problem in work]
    return summary(names, attempts) | {"strays": [*map(str, strays)]}
