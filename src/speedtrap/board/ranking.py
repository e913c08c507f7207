"""Which record of a kernel counts, and the rank that it earns. docs/board.md has the rules."""

from collections.abc import Sequence

from speedtrap.board.figures import versus
from speedtrap.board.model import Contest, Entry, Result
from speedtrap.core.dtypes import PRECISIONS

_CIRCUMSTANCES = {"timeout", "memory", "out-of-memory", "build", "library-call", "declined"}
"""Failures that may be the machine's or an option's doing, and show no wrong answer."""


def is_wrong(result: Result) -> bool:
    record = result.record
    kinds = {it.kind for it in record.findings if it.severity == "error"}
    return record.verdict == "fail" and not (kinds and kinds <= _CIRCUMSTANCES)


def result_that_counts(history: Sequence[Result]) -> Result:
    """The newest result and never the fastest, so that trying again and again gains nothing.

    Nor does a pass undo a wrong answer of the same source: a race condition passes most times.
    Neither a disturbed race nor the short timing that comes with a profile displaces a sound race,
    and of a kernel that raced itself the first copy counts.
    """
    if len(history) == 1:
        return history[0]
    judged = [it for it in history if it.record.verdict != "unjudged"] or list(history)
    current = [it for it in judged if it.revision == judged[-1].revision]
    if wrong := [it for it in current if is_wrong(it)]:
        return wrong[-1]
    runs = {it.record.run for it in current if it.label == it.record.kernel}
    current = [it for it in current if it.label == it.record.kernel or it.record.run not in runs]
    current = [it for it in current if it.record.speedup or not it.record.profile] or current
    return ([it for it in current if not it.record.disturbed] or current)[-1]


def _rank(entries: list[Entry]) -> None:
    """Entries whose intervals overlap that of the fastest of their group share its rank.

    Overlap is not transitive. Measuring from a group's fastest keeps a chain of small steps from
    tying a slow kernel with a fast one.
    """
    entries.sort(key=lambda entry: (entry.time.median, entry.kernel.name))
    leader = entries[0]
    for place, entry in enumerate(entries):
        if entry.time.low > leader.time.high:
            leader = entry
        entry.place = place
        entry.rank = leader.place + 1
        if entry is not leader:
            entry.tied = leader.tied = True


def precision_order(precision: str) -> tuple[int, str]:
    known = list(PRECISIONS)
    return known.index(precision) if precision in known else len(known), precision


def settle(contest: Contest) -> None:
    """Fills in a contest's rankings, one for each precision class, and its unranked entries."""
    classes: dict[str, list[Entry]] = {}
    for entry in contest.entries:
        record = entry.result.record
        if record.time_us and not (entry.fault or record.disturbed):
            classes.setdefault(record.precision, []).append(entry)
        else:
            contest.unranked.append(entry)
    contest.unranked.sort(key=lambda entry: entry.fault is None)
    for precision in sorted(classes, key=precision_order):
        _rank(classes[precision])
        contest.rankings[precision] = classes[precision]


def fastest_by_language(contest: Contest) -> dict[str, Entry]:
    """In the highest precision class, the fastest first. Baselines count as one language."""
    found: dict[str, Entry] = {}
    for entry in next(iter(contest.rankings.values()), []):
        record = entry.kernel.record
        found.setdefault("baseline" if record.baseline else record.language, entry)
    return found


def drift(contest: Contest) -> tuple[int, str, float] | None:
    """For a contest of several runs: how many, and the baseline that moved most between them."""
    results = [entry.result for entry in contest.ranked]
    if (runs := len({it.record.run for it in results})) < 2:
        return None
    times: dict[str, set[float]] = {}
    for result in results:
        for name in result.record.speedup:
            if against := versus(result, name):
                times.setdefault(name, set()).add(against.baseline_us)
    spreads = ((max(seen) / min(seen) - 1, name) for name, seen in times.items() if len(seen) > 1)
    spread, name = max(spreads, default=(0.0, ""))
    return runs, name, spread
