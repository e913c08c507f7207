"""Who descends from whom: a contest's ladder, and the order in which a tree is listed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from speedtrap.board.gather import grouped
from speedtrap.board.model import Contest, Entry

Node = TypeVar("Node")

_MOST_RUNGS = 40
_MOST_SKIPPED = 50


def descent(parents: Mapping[Node, Node | None]) -> Iterator[tuple[Node, int]]:
    """Each node after its parent, with its depth. An only child keeps its parent's depth, so
    that a long line stays on the page."""
    children = grouped(parents, lambda node: parents[node] if parents[node] in parents else None)
    seen = set()
    for root in [*children.get(None, ()), *parents]:  # The second part is for nodes on a circle.
        stack = [(root, 0)]
        while stack:
            node, depth = stack.pop()
            if node not in seen:
                seen.add(node)
                yield node, depth
                own = children.get(node, ())
                stack += [(child, depth + (len(own) > 1)) for child in reversed(own)]


class Rung(NamedTuple):
    entry: Entry
    below: Entry | None
    gain: float | None
    """Over the rung below. None if the two were never in one race."""
    share: float
    """Of the speed of the fastest kernel shown."""


def _races(entry: Entry) -> dict[tuple[str, str], float]:
    """The times of its present source, the oldest race first."""
    records = (it.record for it in entry.history if it.revision == entry.result.revision)
    return {
        (it.run, it.command): it.time_us.median for it in records if it.time_us and not it.disturbed
    }


def _gain(entry: Entry, below: Entry | None) -> float | None:
    theirs = _races(below) if below else {}
    gains = [theirs[race] / time for race, time in _races(entry).items() if race in theirs]
    return gains[-1] if gains else None


def _line_of_fastest(parents: Mapping[Entry, Entry | None]) -> dict[Entry, Entry | None]:
    line: dict[Entry, Entry | None] = {}
    entry: Entry | None = next(entry for entry in parents if parents[entry])
    while entry and len(line) < _MOST_RUNGS:
        line[entry] = parents[entry]
        entry = parents[entry]
    return line


def ladder(contest: Contest) -> list[Rung]:
    """The ranked kernels that have a ranked ancestor or descendant, then the fastest baseline."""
    ranked: Sequence[Entry] = contest.ranked
    entries = {entry.kernel: entry for entry in ranked}
    parents: dict[Entry, Entry | None] = {}
    for kernel, entry in entries.items():
        ancestor = kernel.parent
        for _ in range(_MOST_SKIPPED):
            if ancestor is None or ancestor in entries:
                break
            ancestor = ancestor.parent
        parents[entry] = entries.get(ancestor) if ancestor else None
    related = {it for child, parent in parents.items() if parent for it in (child, parent)}
    if not related:
        return []
    if len(related) > _MOST_RUNGS:
        parents = _line_of_fastest(parents)
    else:
        parents = {entry: parents[entry] for entry in reversed(ranked) if entry in related}
    shown = [entry for entry, _ in descent(parents)]
    shown += [it for it in ranked if it.kernel.record.baseline and it not in parents][:1]
    fastest = min(entry.time.median for entry in shown)
    pairs = ((it, parents.get(it)) for it in shown)
    return [Rung(it, below, _gain(it, below), fastest / it.time.median) for it, below in pairs]
