"""What the pages of a kernel and of its results show."""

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
    if len(record.source) > 1:
        files.append((f"All {len(record.source)} source files", downloads.sources(result)))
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


def _macros(result: Result) -> bytes:
    macros = result.record.extra.get("macros")
    pairs = macros.items() if isinstance(macros, dict) else ()
    return "".join(f"#define {name} {value}\n" for name, value in pairs).encode(errors="replace")


def _changes(kernel: Contender, downloads: Downloads) -> Iterator[tuple[str, Diff | None]]:
    """The main file against the parent's main file, and the others against their namesakes."""
    assert kernel.parent
    results = kernel.parent.latest, kernel.latest
    old, new = ([*it.record.source.items()] for it in results)
    if not (old and new):
        return
    old_macros, new_macros = map(_macros, results)
    if old_macros != new_macros:
        yield "The macros that it is built with", diff(old_macros, new_macros)
    before, after = dict(old[1:]), dict(new[1:])
    pairs: list[tuple[str, str | None, str | None]] = [(new[0][0], old[0][1], new[0][1])]
    pairs += [(name, before.get(name), after.get(name)) for name in after | before]
    for name, *keys in (it for it in pairs if it[1] != it[2]):
        was, now = (
            downloads.read(result.blobs, key) if key else b""
            for result, key in zip(results, keys, strict=True)
        )
        label = f"{name} (added)" if not keys[0] else name if keys[1] else f"{name} (removed)"
        yield label, None if was is None or now is None else diff(was, now)


def _related(entry: Entry) -> list[tuple[str, Contender, Entry | None]]:
    """Each with how it is related, and its entry on this case and card if it has one."""
    kernel = entry.kernel
    family = [("parent", kernel.parent)] if kernel.parent else []
    family += [("child", it) for it in kernel.children[:_MOST_CHILDREN]]
    found = {
        other: (how, next((it for it in other.entries if it.contest is entry.contest), None))
        for how, other in family
    }
    if entry.rank:
        places = {
            "first here": 0,
            "one place up": entry.place - 1,
            "one place down": entry.place + 1,
        }
        ranking = entry.ranking
        rivals = [(how, ranking[at]) for how, at in places.items() if 0 <= at < len(ranking)]
    else:
        rivals = [("first here", it[0]) for it in entry.contest.rankings.values()]
    for how, rival in rivals:
        found.setdefault(rival.kernel, (how, rival))
    return [(how, other, its) for other, (how, its) in found.items() if other is not kernel]


def of_entry(entry: Entry, downloads: Downloads) -> dict[str, Any]:
    return {
        "kernel": entry.kernel,
        "problem": entry.kernel.problem,
        "panel": _panel(entry, downloads),
        "related": _related(entry),
    }


def of_kernel(kernel: Contender, downloads: Downloads) -> dict[str, Any]:
    """Its page shows its first entry."""
    name, key = next(iter(kernel.record.source.items()), ("", ""))
    content = downloads.read(kernel.latest.blobs, key) if key else None
    return of_entry(kernel.entries[0], downloads) | {
        "profiled": [it for it in kernel.entries if any(x.record.profile for x in it.history)],
        "source_name": name,
        "source": None if content is None else listing(name, content),
        "changes": list(_changes(kernel, downloads)) if kernel.parent else [],
    }
