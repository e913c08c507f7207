"""The front page's table: a row for each problem on each card, as data for its script."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from speedtrap.board import figures
from speedtrap.board.gather import grouped
from speedtrap.board.model import COMPILED, NATIVE, Contest, Entry, Problem
from speedtrap.board.ranking import fastest_by_language, precision_order
from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.core.record import Interval
from speedtrap.timing.stats import FEWEST_SAMPLES, outcome


def _mean_speedup(
    leaders: Sequence[Entry], baseline: str
) -> tuple[float, int, str, list[str]] | None:
    """The geometric mean, losses included; the number of cases behind it; what it may be called,
    going by the same mean of the intervals' ends; and the baselines that stood in for this one."""
    found = [
        (it.result, against) for it in leaders if (against := figures.versus(it.result, baseline))
    ]
    # Other baselines count only where no case has this one.
    if not (compared := [it for it in found if not it[1].instead] or found):
        return None
    results = [result for result, _ in compared]
    others = sorted({it.instead for _, it in compared if it.instead})
    ratios = [(it.speedup.median, it.speedup.low, it.speedup.high) for _, it in compared]
    mean = Interval(*map(statistics.geometric_mean, zip(*ratios, strict=True)))
    rounds = min(it.rounds or FEWEST_SAMPLES for it in results)
    called = outcome(mean, results[0].device, rounds)
    return float(f"{mean.median:.4g}"), len(results), called, others


def _wins(entry: Entry) -> bool:
    """In a noisy race, the lowest median can still lose most rounds to a baseline."""
    return entry.place == 0 and all(it.median >= 1 for it in entry.result.record.speedup.values())


def summary(entries: Sequence[Entry]) -> dict[str, Any]:
    """How the fastest of these kernels did on each case. Baselines are not among them."""
    view: dict[str, Any] = {
        "kernels": len({entry.kernel for entry in entries}),
        "failed": len({entry.kernel for entry in entries if entry.fault}),
    }
    kinds = grouped(
        (entry for entry in entries if entry.rank),
        lambda it: (it.kernel.record.precision, it.contest.regime),
    )
    if not kinds:
        return view
    precision, regime = min(kinds, key=lambda it: (precision_order(it[0]), it[1] != "burst"))
    cases = grouped(kinds[precision, regime], lambda entry: entry.contest).values()
    leaders = [min(case, key=lambda entry: entry.place) for case in cases]
    best = Counter(entry.kernel for entry in leaders).most_common(1)[0][0]
    return view | {
        "best": best.name,
        "url": next(entry.url for entry in leaders if entry.kernel is best),
        "language": best.record.language,
        "wins": sum(entry.kernel is best and _wins(entry) for entry in leaders),
        "cases": len(leaders),
        "marks": [it for it in (precision, regime) if it not in (FULL_PRECISION, "burst")]
        + ["given inputs only"] * any(entry.kernel.record.given_only for entry in leaders),
        "native": _mean_speedup(leaders, NATIVE),
        "compiled": _mean_speedup(leaders, COMPILED),
    }


def _views(entries: Sequence[Entry], dtypes: list[str], languages: list[str]) -> list[Any]:
    """A summary for each choice of filters that leaves a different set of kernels."""
    chosen: dict[tuple[str, str], list[Entry]] = {("", ""): []}
    for entry in entries:
        record = entry.result.record
        for dtype in {"", record.case.dtype if len(dtypes) > 1 else ""}:
            for language in {"", record.language if len(languages) > 1 else ""}:
                chosen.setdefault((dtype, language), []).append(entry)
    return [[*filters, summary(chosen[filters])] for filters in sorted(chosen)]


def rows(problems: Sequence[Problem]) -> Iterator[dict[str, Any]]:
    for problem in problems:
        for card, contests in problem.cards.items():
            everyone = [entry for contest in contests for entry in contest.entries]
            own = [entry for entry in everyone if not entry.kernel.record.baseline]
            records = [entry.kernel.record for entry in own]
            dtypes = sorted({entry.result.record.case.dtype for entry in everyone})
            languages = sorted({record.language for record in records})
            words = {word for it in records for word in (it.kernel, it.author, it.model) if word}
            first = card == next(iter(problem.cards))
            yield {
                "name": problem.name,
                "variant": problem.variant,
                "href": problem.url if first else f"{problem.url}#card-{contests[0].anchor}",
                "level": problem.level or ("built-in" if problem.built_in else ""),
                "task": problem.task or "",
                "card": card,
                "dtypes": dtypes,
                "languages": languages,
                "words": " ".join(sorted(words)),
                "views": _views(own, dtypes, languages),
            }


def _case(contest: Contest) -> dict[str, Any]:
    assert contest.case
    fastest = [
        [
            language,
            entry.kernel.name,
            figures.duration(entry.time.median),
            entry.url,
            *["given inputs only"] * entry.kernel.record.given_only,
        ]
        for language, entry in fastest_by_language(contest).items()
    ]
    precision = next(iter(contest.rankings), FULL_PRECISION)
    return {
        "shape": [*contest.case.shape.values()],
        "label": figures.case_label(contest.case),
        "dtype": contest.case.dtype,
        "regime": contest.regime,
        "url": contest.url,
        "fastest": fastest,
    } | ({} if precision == FULL_PRECISION else {"mark": precision})


def cases(problems: Sequence[Problem]) -> Iterator[list[dict[str, Any]]]:
    """For each of the `rows`, its raced cases."""
    for contests in (it for problem in problems for it in problem.cards.values()):
        yield [_case(it) for it in sorted(contests, key=lambda it: it.order) if it.case]
