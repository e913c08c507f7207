"""What a kernel's page shows, beyond the kernel itself."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from speedtrap.board.downloads import Download, Downloads
from speedtrap.board.listing import Diff, diff, listing
from speedtrap.board.model import Contender, Entry, Result
from speedtrap.board.repeat import recipe

_MOST_CHILDREN = 8


class Panel(NamedTuple):
    """The part of the page about one contest."""

    entry: Entry
    command: str | None
    files: list[tuple[str, Download]]
    profile: dict[str, Any]


def _profiled(entry: Entry) -> Result | None:
    """The newest profile of this source on this card and case, whichever command made it."""
    case, result = entry.result.record.case, entry.result
    others = (
        it for other in entry.kernel.entries if not other.contest.case for it in other.history
    )
    found = [
        it
        for it in (*others, *entry.history)
        if it.record.profile
        and (it.card, it.revision, it.record.case) == (result.card, result.revision, case)
    ]
    return found[-1] if found else None


def _panel(entry: Entry, downloads: Downloads) -> Panel:
    result, record = entry.result, entry.result.record
    steps = recipe(record)
    files = [("Evaluation", downloads.evaluation(result, steps))] if steps else []
    for index, file in enumerate(downloads.blobs(result, record.problem)):
        files.append(("Part of the problem" if index else "PyTorch reference", file))
    main = dict(list(record.source.items())[:1])
    files += [("Kernel source", it) for it in downloads.blobs(result, main)]
    profile = {}
    if profiled := _profiled(entry):
        profile = dict(profiled.record.profile or {})
        parts = dict(profile.pop("files", {}))
        if trace := profile.pop("trace", None):
            parts["trace.json"] = trace
        figures = downloads.made("profile.json", json.dumps(profile, indent=1).encode())
        files += [("Profile", it) for it in (figures, *downloads.blobs(profiled, parts))]
        profile = {key.replace("_", " "): it for key, it in profile.items() if it not in ([], {})}
    for part in ("prompt", "reply"):
        if key := (result.experiment or {}).get(part):
            files.append((part.title(), downloads.blob(result, f"{part}.txt", key)))
    return Panel(entry, steps.command if steps else None, files, profile)


def _changes(kernel: Contender, downloads: Downloads) -> Iterator[tuple[str, Diff | None]]:
    """The main file against the parent's main file, and the others against their namesakes."""
    assert kernel.parent
    parent = kernel.parent.latest
    old = parent.record.source
    for index, (name, key) in enumerate(kernel.record.source.items()):
        was = old.get(name) if index else next(iter(old.values()), None)
        if was and was != key:
            before, after = (
                downloads.read(parent.blobs, was),
                downloads.read(kernel.latest.blobs, key),
            )
            yield name, None if before is None or after is None else diff(before, after)


def _related(kernel: Contender) -> dict[Contender, tuple[str, Entry]]:
    """Each with how it is related, and its entry in this kernel's first contest if it has one."""
    first = kernel.entries[0]
    found = [("parent", kernel.parent)] if kernel.parent else []
    found += [("child", it) for it in kernel.children[:_MOST_CHILDREN]]
    if first.rank:
        ranking = first.ranking
        places = {
            "first here": 0,
            "one place up": first.place - 1,
            "one place down": first.place + 1,
        }
        found += [(how, ranking[at].kernel) for how, at in places.items() if 0 <= at < len(ranking)]
    else:
        found += [("first here", it[0].kernel) for it in first.contest.rankings.values()]
    related: dict[Contender, tuple[str, Entry]] = {}
    for how, other in found:
        if other is not kernel and other not in related:
            beside = (entry for entry in other.entries if entry.contest is first.contest)
            related[other] = how, next(beside, other.entries[0])
    return related


def context(kernel: Contender, downloads: Downloads) -> dict[str, Any]:
    name, key = next(iter(kernel.record.source.items()), ("", ""))
    content = downloads.read(kernel.latest.blobs, key) if key else None
    return {
        "kernel": kernel,
        "problem": kernel.problem,
        "panels": [_panel(entry, downloads) for entry in kernel.entries],
        "source_name": name,
        "source": None if content is None else listing(name, content),
        "changes": list(_changes(kernel, downloads)) if kernel.parent else [],
        "related": _related(kernel).values(),
    }
