"""`board`: records in, a static site out."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from speedtrap.board.folder import site_folder
from speedtrap.board.gather import gather
from speedtrap.board.pages import Pages
from speedtrap.board.reading import read_results, record_files
from speedtrap.core.errors import UsageError
from speedtrap.records.blobs import FOLDER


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
    files = record_files(records)
    results = read_results(files)
    if not results:
        names = ", ".join(map(str, records))
        raise UsageError(f"no records in {names}; `speedtrap bench --out FILE` makes some")
    problems = gather(results)
    kernels, done = sum(len(problem.kernels) for problem in problems), 0
    with site_folder(out, files) as write:
        pages = Pages(title, write)
        for problem in problems:
            progress(f"writing the pages of {problem.name}", done / kernels)
            pages.problem(problem)
            done += len(problem.kernels)
        pages.front(problems, len(results))
    if missing := len(pages.downloads.missing):
        warnings.warn(
            f"{missing} of the files that the records name are absent or damaged, so their pages "
            f"lack them; keep each {FOLDER} folder beside its record files",
            stacklevel=2,
        )
    return Built(len(results), len(problems), kernels, sum(len(it.experiments) for it in problems))
