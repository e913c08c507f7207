"""`check --watch`: judges again whenever a file that the verdict depends on is saved."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from speedtrap.core.errors import SpeedtrapError, UsageError
from speedtrap.formats.loose import is_file_name
from speedtrap.formats.spec import kernel_spec
from speedtrap.workflows.check import keep_warm, run_check
from speedtrap.workflows.jobs.check import CheckResult
from speedtrap.workflows.request import Request

_POLL_SECONDS = 0.03


def _files(request: Request) -> set[Path]:
    found = {
        Path(it) for it in [*filter(is_file_name, request.kernels), request.problem.problem] if it
    }
    for name in request.kernels:
        with suppress(SpeedtrapError):  # A file that is half written has no imports to watch yet.
            spec = request.but(kernel=name).each_setting()[0].problem_spec()
            op = spec.load()
            found |= {*op.sources(), *kernel_spec(spec, name).load(op).program.sources()}
    return found


def _contents(files: Iterable[Path]) -> dict[Path, bytes]:
    """Not their times, which can miss a quick edit. An editor may remove a file as it saves it."""
    found = {}
    for path in files:
        with suppress(OSError):
            found[path] = path.read_bytes()
    return found


def watch(
    request: Request,
    on_result: Callable[[CheckResult], None],
    on_error: Callable[[SpeedtrapError], None],
) -> NoReturn:
    """Each version runs in a new worker. It ends only by a signal."""
    if request.run.executor not in (None, "local"):
        raise UsageError("--watch needs --executor local")
    for name in filter(is_file_name, request.kernels):
        if not Path(name).is_file():
            raise UsageError(f"--watch needs a file to watch, and there is no {name}")
    files: set[Path] = set()
    while True:
        files |= _files(request)
        judged = _contents(files)
        for name in request.kernels:
            try:
                (result,) = run_check(request.but(kernel=name), on_result)
                keep_warm(request.but(kernel=name), result)
            except SpeedtrapError as error:
                on_error(error)
        latest = judged
        while True:  # Until it has changed, and then stayed the same for a moment.
            time.sleep(_POLL_SECONDS)
            latest, before = _contents(files), latest
            if latest != judged and latest == before:
                break
