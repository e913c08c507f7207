"""`board`: records in, a static site out."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from speedtrap.board import bundles
from speedtrap.board.folder import site_folder
from speedtrap.board.gather import gather
from speedtrap.board.pages import Pages
from speedtrap.board.parallel import Job, run_all
from speedtrap.board.reading import model_files, read_results, record_files
from speedtrap.core.errors import UsageError
from speedtrap.records.blobs import FOLDER
from speedtrap.records.models import read_model_records


@dataclass(frozen=True)
class Built:
    records: int
    problems: int
    kernels: int
    experiments: int


def build(
    records: Sequence[Path],
    out: Path,
    title: str,
    progress: Callable[[str, float], None] = lambda doing, share: None,
) -> Built:
    """Writes the site for these record files, and folders of them, into `out`."""
    progress("reading records", 0)
    results = read_results(record_files(records))
    models = read_model_records(model_files(records))
    if not (count := len(results) + len(models)):
        names = ", ".join(map(str, records))
        raise UsageError(f"no records in {names}; `speedtrap bench --out FILE` makes some")
    problems = gather(results)
    with site_folder(out) as write:
        bundler = bundles.Bundler(write)
        pages = Pages(title, bundler.write if len(results) >= bundles.FEWEST_RECORDS else write)

        def run(job: Job) -> None:
            job()
            if bundler.is_full:
                finish()

        def finish() -> set[str]:
            bundler.flush()
            pages.downloads.forget()
            return pages.downloads.missing

        jobs = [job for problem in problems for job in pages.jobs(problem)]
        jobs.append(partial(pages.front, problems, models, count))
        each = [partial(run, job) for job in jobs]
        absent = run_all(each, finish, partial(progress, "writing pages"))
    if missing := len(set().union(*absent)):
        warnings.warn(
            f"{missing} of the files that the records name are absent or damaged, so their pages "
            f"lack them; keep each {FOLDER} folder beside its record files",
            stacklevel=2,
        )
    kernels = sum(len(problem.kernels) for problem in problems)
    return Built(count, len(problems), kernels, sum(len(it.experiments) for it in problems))
