"""Renders every page. All text from records is escaped, by the templates' autoescaping."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from speedtrap.board import (
    figures,
    front,
    kernel_page,
    lineage,
    models_page,
    plots,
    progress,
    ranking,
)
from speedtrap.board.downloads import Downloads
from speedtrap.board.listing import listing
from speedtrap.board.model import COMPILED, NATIVE, Contender, Contest, Entry, Experiment, Problem
from speedtrap.board.names import page_url
from speedtrap.board.parallel import Job
from speedtrap.core import VERSION
from speedtrap.core.dtypes import FULL_PRECISION, PRECISIONS
from speedtrap.records.models import ModelRecords

_HERE = Path(__file__).parent
_FEATURED = 3
"""The rankings of each card that a problem's own page shows. The others have a page each."""
_FEATURED_ROWS = 60
_PAGE_ROWS = 1000
_FAILURES = 50


def _environment(title: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    formats = (figures.number, figures.duration, figures.span, figures.ratio, figures.plain)
    for function in (*formats, figures.case_label, figures.breakable, figures.rate, figures.versus):
        environment.filters[function.__name__] = function
    environment.tests["hasty"] = figures.has_few_rounds
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals = {
        "site_title": title,
        "VERSION": VERSION,
        "NATIVE": NATIVE,
        "COMPILED": COMPILED,
        "FULL_PRECISION": FULL_PRECISION,
        "PRECISIONS": PRECISIONS,
        "drift": ranking.drift,
        "fastest_by_language": ranking.fastest_by_language,
        "ladder": lineage.ladder,
    }
    return environment


def _featured(contests: Sequence[Contest]) -> list[Contest]:
    """The most contested cases, and the verdicts that came with no race."""
    return [it for index, it in enumerate(contests) if index < _FEATURED or not it.case]


def _other_failures(contests: Sequence[Contest]) -> list[Entry]:
    """One failure for each kernel that fails only where the problem's page shows no ranking."""
    shown = {it.kernel for contest in _featured(contests) for it in contest.unranked if it.fault}
    failed = (it for contest in contests for it in contest.unranked if it.fault is it.result)
    return list({it.kernel: it for it in failed if it.kernel not in shown}.values())[:_FAILURES]


class Pages:
    def __init__(self, title: str, write: Callable[[str, bytes], None]) -> None:
        self._environment = _environment(title)
        self._write = write
        self._sources: dict[str, bool] = {}
        self.downloads = Downloads(write)

    def _page(self, url: str, template: str, /, **context: Any) -> None:
        text = self._environment.get_template(template).render(
            root="../" * url.count("/"), **context
        )
        self._write(url, text.encode(errors="replace"))

    def front(self, problems: Sequence[Problem], models: ModelRecords, records: int) -> None:
        rows = list(front.rows(problems))
        experiments = [it for problem in problems for it in problem.experiments]
        kernels = sum(not it.record.baseline for problem in problems for it in problem.kernels)
        counts = {"problem": len(problems), "kernel": kernels, "record": records}
        context = {"cases": list(front.cases(problems)), "counts": counts, "models": models}
        self._page("index.html", "front.html", rows=rows, experiments=experiments, **context)
        self._page("problems/index.html", "problems.html", rows=rows)
        if models:
            self._page(models_page.URL, "models.html", **models_page.context(models))
        if experiments:
            self._page("experiments/index.html", "experiments.html", experiments=experiments)
        for path in (_HERE / "static").iterdir():
            self._write(f"assets/{path.name}", path.read_bytes())

    def jobs(self, problem: Problem) -> list[Job]:
        """One for each page of a problem. They may run in any order, and in any process."""
        jobs: list[Job] = [partial(self._problem, problem)]
        for contests in problem.cards.values():
            featured = _featured(contests)
            for contest in contests:
                if contest in featured and len(contest.entries) <= _FEATURED_ROWS:
                    contest.url = f"{problem.url}#{contest.anchor}"
                else:
                    jobs += self._contest_jobs(problem, contest)
        for kernel in problem.kernels:
            jobs.append(partial(self._kernel, kernel))
            jobs += (partial(self._entry, it) for it in kernel.entries if it.url != kernel.url)
        return jobs + [partial(self._experiment, it) for it in problem.experiments]

    def _contest_jobs(self, problem: Problem, contest: Contest) -> Iterator[Job]:
        longest = max(map(len, (contest.unranked, *contest.rankings.values())))
        starts = range(0, longest, _PAGE_ROWS)
        urls = [page_url("cases", problem.name, problem.url, contest.anchor, it) for it in starts]
        contest.url = urls[0]
        context = {"problem": problem, "contest": contest, "most": _PAGE_ROWS, "urls": urls}
        for start, url in zip(starts, urls, strict=True):
            yield partial(self._page, url, "contest.html", start=start, url=url, **context)

    def _problem(self, problem: Problem) -> None:
        cards = [
            (card, own, _featured(own), list(plots.plots(own)), _other_failures(own))
            for card, own in problem.cards.items()
        ]
        references = self.downloads.blobs(problem.latest, problem.latest.record.problem)
        context = {"cards": cards, "references": references[:1], "most": _FEATURED_ROWS}
        self._page(problem.url, "problem.html", problem=problem, **context)

    def _kernel(self, kernel: Contender) -> None:
        context = kernel_page.of_kernel(kernel, self.downloads)
        self._page(kernel.url, "kernel.html", others=self._other_sources(kernel), **context)

    def _entry(self, entry: Entry) -> None:
        self._page(entry.url, "entry.html", **kernel_page.of_entry(entry, self.downloads))

    def _experiment(self, experiment: Experiment) -> None:
        made = progress.progress(experiment)
        context: dict[str, Any] = {"progress": made, "chart": progress.chart(experiment, made)}
        context |= {"experiment": experiment, "problem": experiment.problem}
        self._page(experiment.url, "experiment.html", **context)

    def _other_sources(self, kernel: Contender) -> list[tuple[str, str | None]]:
        """The files after the main one. Many kernels share them, so each has a page of its own."""
        found, result = [], kernel.latest
        for name, key in list(result.record.source.items())[1:]:
            url = page_url("sources", Path(name).name, name, key)
            if not self._sources.get(url):
                content = self.downloads.read(result.blobs, key)
                self._sources[url] = content is not None
                if content is not None:
                    file = self.downloads.blob(result, name, key)
                    self._page(
                        url, "source.html", name=name, source=listing(name, content), file=file
                    )
            found.append((name, url if self._sources[url] else None))
        return found
