"""An experiment's progress: the best speed so far, the failures and the family tree."""

from collections import Counter
from dataclasses import dataclass

from speedtrap.board import figures
from speedtrap.board.chart import Axis, Chart
from speedtrap.board.lineage import descent
from speedtrap.board.model import NATIVE, Attempt, Experiment

_MOST_DOTS = 1500


@dataclass(frozen=True)
class Progress:
    measure: str
    """What `speeds` are relative to."""
    speeds: dict[int, float]
    """Of the attempts that passed and were timed."""
    records: list[int]
    """The attempts that were the fastest so far."""
    failures: list[tuple[str, int]]
    tree: list[tuple[Attempt, int]]
    line: set[int]
    """The best attempt and its ancestors."""
    about: dict[str, list[str]]


def _speeds(experiment: Experiment) -> tuple[str, dict[int, float]]:
    """Speedups over a baseline of the same race where all have one, since these hold up across
    runs. Otherwise times, from the contest of the first timed attempt."""
    timed = [it for it in experiment.attempts.values() if it.result.record.time_us]
    timed = [it for it in timed if not it.result.record.disturbed]
    if not timed:
        return "", {}
    records = {it.number: it.result.record for it in timed}
    shared = set.intersection(*(set(record.speedup) for record in records.values()))
    if shared:
        name = NATIVE if NATIVE in shared else min(shared)
        return name, {number: it.speedup[name].median for number, it in records.items()}
    times = {
        it.number: time.median
        for it in timed
        if it.entry.contest is timed[0].entry.contest and (time := it.result.record.time_us)
    }
    first = timed[0].number
    return f"attempt {first}", {number: times[first] / time for number, time in times.items()}


def _about(experiment: Experiment) -> dict[str, list[str]]:
    results = [attempt.result for attempt in experiment.attempts.values()]
    found: dict[str, list[object]] = {
        "Proposer": [(it.experiment or {}).get("proposer") for it in results],
        "Model": [it.record.model for it in results],
        "Temperature": [it.record.temperature for it in results],
        "Case": [figures.case_label(it.record.case) for it in results if it.record.time_us],
        "Card": [it.card for it in results],
    }
    return {
        label: list(dict.fromkeys(str(it) for it in values if it is not None))
        for label, values in found.items()
    }


def progress(experiment: Experiment) -> Progress:
    attempts = experiment.attempts
    measure, speeds = _speeds(experiment)
    records: list[int] = []
    for number, speed in speeds.items():
        if not attempts[number].entry.fault and (not records or speed > speeds[records[-1]]):
            records.append(number)
    line: set[int] = set()
    ancestor = experiment.final.number if experiment.final else records[-1] if records else None
    while ancestor is not None and ancestor in attempts and ancestor not in line:
        line.add(ancestor)
        ancestor = attempts[ancestor].parent
    faults = (it.entry.fault for it in attempts.values())
    failures = Counter(fault.reason.kind for fault in faults if fault).most_common()
    parents = {number: attempt.parent for number, attempt in attempts.items()}
    tree = [(attempts[number], depth) for number, depth in descent(parents)]
    return Progress(measure, speeds, records, failures, tree, line, _about(experiment))


def chart(experiment: Experiment, made: Progress) -> Chart:
    attempts, speeds = experiment.attempts, made.speeds
    x = Axis("Attempt", [max(*attempts, 1)], whole=True)
    title = f"Speedup over {made.measure}" if speeds else "Speedup"
    y = Axis(title, [0, *speeds.values()], label=lambda value: f"{value:.3g}×")
    drawn = Chart("Best speed so far", "failed attempts lie on the axis", x, y)
    stride = len(attempts) // _MOST_DOTS + 1
    for number, attempt in attempts.items():
        if number % stride and number not in made.records:
            continue
        fault, speed = attempt.entry.fault, speeds.get(number)
        if fault:
            text = f"Attempt {number}: {fault.reason.kind}"
            drawn.dot("failed", number, 0, text, attempt.entry.url)
        elif speed:
            if attempt.parent in speeds and attempt.parent is not None:
                ends = [(attempt.parent, speeds[attempt.parent]), (number, speed)]
                drawn.line("descent", ends)
            text = f"Attempt {number}: {figures.ratio(speed)}"
            style = "s0" if number in made.records else "base b0"
            drawn.dot(style, number, speed, text, attempt.entry.url)
    ends_at = [*made.records[1:], max(attempts)]
    steps = zip(made.records, ends_at, strict=False)
    drawn.line("s0 best", [(it, speeds[start]) for start, end in steps for it in (start, end)])
    drawn.legend += [("s0", "best so far"), ("base b0", "passed"), ("failed", "failed")]
    drawn.legend.append(("descent", "parent to child"))
    return drawn
