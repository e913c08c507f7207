"""`profile`: where the time goes."""

import json
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.record import Record
from speedtrap.records.blobs import digest
from speedtrap.runner import fork_server
from speedtrap.workflows.dispatch import Dispatch, Plan, Task
from speedtrap.workflows.executors.base import InProcess
from speedtrap.workflows.executors.job import Job, Reply
from speedtrap.workflows.jobs.profile import profile_case
from speedtrap.workflows.jobs.race import list_cases
from speedtrap.workflows.lineup import NO_BASELINE
from speedtrap.workflows.progress import Progress, silent
from speedtrap.workflows.request import Request

_ROUNDS = 10


def _one_case(dispatch: Dispatch, request: Request) -> Case:
    """The one that the user named; of the op's own shapes, the last."""
    listed = dispatch.ask(request, Job.of(list_cases, request=request)).data["cases"]
    cases = [Case.from_json(it) for it in listed]
    named = request.cases
    if not (named.shape or named.shapes or named.suite):
        cases = [case for case in cases if case.shape == cases[-1].shape]
        if not (named.dtype or named.layout or named.option):
            return cases[-1]
    if len(cases) > 1:
        raise UsageError(f"profile takes one case, not {len(cases)}")
    return cases[0]


def _write_trace(reply: Reply, file: Path) -> None:
    key = (reply.records[-1].profile or {}).get("trace")
    for content in (blob for blob in reply.blobs if digest(blob) == key):
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        except OSError as error:
            raise UsageError(f"cannot write {file}: {error.strerror}") from error


def _may_replace(trace: Path) -> bool:
    try:
        return not trace.stat().st_size or "traceEvents" in json.loads(trace.read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def profile(
    kernel: str | Path,
    *,
    trace: str | Path | None = None,
    ncu: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> Record:
    """Checks and times a kernel on one case, and returns its record with a `profile`.

    The other options are those of `bench`. The trace, which Perfetto and Chrome open, is stored
    with the record, and written to the file `trace` too.
    """
    if trace and Path(trace).is_file() and not _may_replace(Path(trace)):
        raise UsageError(f"{trace} exists and is not an earlier trace; choose another name")
    options = {"baseline": NO_BASELINE, **options, "repeat": options.get("repeat") or _ROUNDS}
    request = Request.from_keywords(kernel, **options)
    replies: list[Reply] = []
    fork_server.start()
    with InProcess() as executor:
        dispatch = Dispatch(executor, request.run)
        job = Job.of(profile_case, request=request, case=_one_case(dispatch, request), ncu=ncu)
        dispatch.run([Plan([Task(request, job, replies.append)])], progress)
    if trace:
        _write_trace(replies[0], Path(trace))
    return replies[0].records[-1]
