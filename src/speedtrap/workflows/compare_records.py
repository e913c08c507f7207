"""`compare` for two record files, whose times were not taken in turns."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Finding, Interval, Record
from speedtrap.records.store import read_records
from speedtrap.workflows.difference import Difference, difference_of

Races = dict[tuple[str, Case, str], dict[str, Record]]

_DRIFT = 0.02
"""How far a card's times may move between two runs with nothing changed."""


def _unpaired(a: Record, b: Record, controls: Sequence[tuple[Record, Record]]) -> Interval:
    """From the ends of the two intervals. Between runs, it is widened by the usual drift, and so
    that it still holds if B moved only as the `controls`, the same baselines in both, did."""
    assert a.time_us and b.time_us
    low, high = a.time_us.low / b.time_us.high, a.time_us.high / b.time_us.low
    if a.run != b.run:
        moves = [
            x.time_us.median / y.time_us.median for x, y in controls if x.time_us and y.time_us
        ]
        low, high = low / max([1 + _DRIFT, *moves]), high / min([1 / (1 + _DRIFT), *moves])
    median = a.time_us.median / b.time_us.median
    return Interval(median, min(low, median), max(high, median))


def _races(path: Path) -> Races:
    """The last record of each kernel, for each op, case and regime."""
    races: Races = {}
    for record in read_records(path):
        if record.method:  # Those of `check` have none.
            key = record.op, record.case, str(record.method.get("regime"))
            races.setdefault(key, {})[record.kernel] = record
    return races


def _refuse_other_regimes(before: Races, after: Races) -> None:
    """A case that both files hold must have been timed in the same regime in both."""
    shared = {(op, case) for op, case, _ in before.keys() & after.keys()}
    later = {(op, case): regime for op, case, regime in after}
    for op, case, regime in before:
        if (op, case) in later and (op, case) not in shared:
            raise UsageError(
                f"the records of {op} {case} are of different regimes: {regime} and "
                f"{later[op, case]}; race again with the same --regime"
            )


def _counterparts(a: dict[str, Record], b: dict[str, Record]) -> list[tuple[Record, Record]]:
    """Kernels of one name; else the only one of each; else the baselines."""
    own_a, own_b = ([it for it in race.values() if not it.baseline] for race in (a, b))
    if named := [(it, b[it.kernel]) for it in own_a if it.kernel in b]:
        return named
    if len(own_a) == len(own_b) == 1:
        return [(own_a[0], own_b[0])]
    return [] if own_a or own_b else [(it, b[name]) for name, it in a.items() if name in b]


def _warnings(a: Record, b: Record, across_cards: bool) -> list[Finding]:
    if a.machine.get("card") == b.machine.get("card"):
        return []
    text = (
        f"the records are from different cards: {a.machine.get('card')} and {b.machine.get('card')}"
    )
    if not across_cards:
        raise UsageError(f"{text}; to compare them anyway, say --across-cards")
    return [Finding("different-cards", text, "warning")]


def compare_records(first: Path, second: Path, across_cards: bool = False) -> list[Difference]:
    before, after, found = _races(first), _races(second), []
    _refuse_other_regimes(before, after)
    for key in (key for key in before if key in after):
        shared = [(it, after[key][name]) for name, it in before[key].items() if name in after[key]]
        for a, b in _counterparts(before[key], after[key]):
            controls = [pair for pair in shared if pair[0].baseline and pair[0] is not a]
            difference = difference_of(a, b, partial(_unpaired, a, b, controls))
            difference.findings += _warnings(a, b, across_cards)
            found.append(difference)
    if not found:
        raise UsageError(f"{first} and {second} have no timed case and kernel in common")
    if lone := before.keys() ^ after.keys():
        text = f"{len(lone)} cases are in only one of the files, and were not compared"
        found[-1].findings.append(Finding("unmatched", text, "warning"))
    return found
