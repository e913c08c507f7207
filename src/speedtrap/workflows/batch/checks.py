"""`check` on several kernels: each is one job."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from speedtrap.core.record import Finding, Record
from speedtrap.formats.loose import is_file_name
from speedtrap.records.store import Store
from speedtrap.workflows.batch import tasks
from speedtrap.workflows.batch.dispatch import Dispatch
from speedtrap.workflows.batch.roster import Roster
from speedtrap.workflows.check import DEFAULT_TIMEOUT, CheckResult, check, check_timeout
from speedtrap.workflows.executors import check_executor, open_pool
from speedtrap.workflows.executors.job import Lost, Reply
from speedtrap.workflows.executors.results import unpack
from speedtrap.workflows.progress import Progress, silent

_COMPILED = ("cuda", "cpp", "mojo")


def _result_of(record: Record) -> CheckResult:
    return CheckResult(
        op=record.op,
        kernel=record.kernel,
        device=record.machine["device"],
        precision=record.precision,
        verdict=record.verdict,
        findings=record.findings,
        passed=0,
        declined=0,
        cases=0,
        allowance_used=None,
    )


def exit_status(results: Sequence[CheckResult]) -> int:
    verdicts = {result.verdict for result in results}
    return 1 if "fail" in verdicts else 3 if "unjudged" in verdicts else 0


def check_all(
    kernels: Sequence[str | Path],
    *,
    executor: str = "local",
    address: str | None = None,
    out: str | Path | None = None,
    progress: Progress = silent,
    on_result: Callable[[CheckResult], None] = lambda result: None,
    **options: Any,
) -> list[CheckResult]:
    """One result and one record for each kernel. `on_result` gets them as they come."""
    check_executor(executor, address)
    check_timeout(options.get("timeout", DEFAULT_TIMEOUT))
    names = list(dict.fromkeys(map(str, kernels)))
    if executor == "local" and len(names) == 1:
        on_result(result := check(names[0], **options, out=out, progress=progress))
        return [result]
    roster, store = Roster(names, options), Store(Path(out)) if out is not None else None
    results: dict[str, CheckResult] = {}

    def fail(name: str, cause: Exception) -> None:
        known = Roster([name], options) if name in roster.kernels else roster
        results[name] = _result_of(dispatch.fail(name, cause, known.with_op(options), None))
        on_result(results[name])

    def settle(name: str, future: "Future[Reply]") -> None:
        try:
            reply = future.result()
        except Lost as loss:
            return fail(name, loss)
        dispatch.keep(*unpack(reply))
        findings = [Finding(**finding) for finding in reply["result"]["findings"]]
        results[name] = CheckResult(**{**reply["result"], "findings": findings})
        on_result(results[name])

    with open_pool(executor, address, roster.device(options.get("device"))) as pool:
        dispatch = Dispatch(pool, executor != "local", store)
        for name, error in roster.unusable.items():
            fail(name, error)
        compiled = [name for name, it in roster.kernels.items() if it.language in _COMPILED]
        if executor == "local" and len(compiled := list(filter(is_file_name, compiled))) > 1:
            progress(f"building {len(compiled)} kernels", 0)
            with suppress(Lost):
                dispatch.submit(
                    tasks.build, [], options, kernels=compiled, device=pool.device
                ).result()
        for name in roster.kernels:
            future = dispatch.submit(
                tasks.check_in_turn, [name], options, kernel=name, device=pool.device
            )
            dispatch.when_done(future, partial(settle, name))
        dispatch.finish(progress)
    return [results[name] for name in names]
