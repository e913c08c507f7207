"""`profile`: where the time goes."""

import json
import re
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from speedtrap.core.errors import SpeedtrapError, Unavailable, UsageError
from speedtrap.core.record import Record
from speedtrap.judge.libraries import is_vendor_kernel
from speedtrap.records.blobs import digest
from speedtrap.runner.contender import Contender
from speedtrap.runner.harness import Harness
from speedtrap.toolchains import machine_code
from speedtrap.workflows.bench import bench
from speedtrap.workflows.counters import counters
from speedtrap.workflows.lineup import NO_BASELINE

_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")
_ROUNDS = 10


def _launch(event: dict[str, Any], spills: dict[str, int]) -> dict[str, Any]:
    facts = event.get("args", {})
    registers = facts.get("registers per thread")
    return {
        "name": event["name"],
        "time_us": event["dur"],
        "stream": facts.get("stream"),
        "grid": facts.get("grid"),
        "block": facts.get("block"),
        "registers": registers,
        "shared_bytes": facts.get("shared memory"),
        "spill_bytes": spills.get(f"{event['name']} {registers}"),
        "library": is_vendor_kernel(event["name"]) or "at::native" in event["name"],
    }


def _operators(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The outermost of PyTorch's, with their time on the host."""
    found, busy_until = [], 0.0
    for event in sorted(events, key=lambda it: (it["ts"], -it["dur"])):
        if event["ts"] >= busy_until:
            found.append({"name": event["name"], "time_us": event["dur"]})
            busy_until = event["ts"] + event["dur"]
    return found


def summarise(trace: dict[str, Any]) -> dict[str, Any]:
    """A record's `profile`, from what `Harness.trace` returns."""
    events = sorted(trace["events"], key=lambda it: it["ts"])
    launches = [_launch(it, trace["spills"]) for it in events if it.get("cat") in _ON_DEVICE]
    vendors = [it["name"] for it in launches if is_vendor_kernel(it["name"])]
    return {
        "launches": launches,
        "streams": sorted({it["stream"] for it in launches} - {None}),
        "operators": _operators([it for it in events if it.get("cat") == "cpu_op"]),
        "library_calls": dict(Counter([*trace["calls"], *vendors])),
    }


def _add_spills(launches: list[dict[str, Any]], contender: Contender) -> None:
    """From the kernel's own binaries: the function with the same name and register count."""
    functions = []
    with suppress(SpeedtrapError, subprocess.CalledProcessError):
        for unit in (
            contender.kernel.program.units() if contender.kernel.language != "triton" else ()
        ):
            functions += machine_code.resources(unit.build())
    for launch in launches:
        words = re.findall(r"\w+", re.split(r"(?<=\w)[<(]", launch["name"])[0])
        named = [it for it in functions if words and words[-1] in it.function]
        stacks = [it.stack_bytes for it in named if it.registers == launch["registers"]]
        stacks = stacks or [it.stack_bytes for it in named]
        if launch["spill_bytes"] is None and stacks:
            launch["spill_bytes"] = max(stacks)


def _profile_of(
    harness: Harness, contender: Contender, ncu: bool, timeout: float
) -> tuple[dict[str, Any] | None, bytes]:
    """The profile and the trace."""
    case = contender.result.case
    if (trace := harness.trace(contender, case)) is None:
        return None, b""
    found = summarise(trace)
    if contender.device == "cuda":
        _add_spills(found["launches"], contender)
    try:
        if not ncu or contender.device != "cuda":
            raise Unavailable("they were not asked for" if not ncu else "they are a GPU's")
        contender.stop()  # Its tracing would hold the counters.
        found["counters"] = counters(contender.spec, contender.op, case, timeout)
    except Unavailable as error:
        found["counters"], found["counters_skipped"] = None, str(error)
    content = json.dumps({"traceEvents": trace["events"]}).encode()
    return found | {"trace": digest(content)}, content


def _may_replace(trace: Path) -> bool:
    try:
        return not trace.stat().st_size or "traceEvents" in json.loads(trace.read_bytes())
    except (OSError, ValueError, TypeError):
        return False


def profile(
    kernel: str | Path, *, trace: str | Path | None = None, ncu: bool = True, **options: Any
) -> Record:
    """Checks and times a kernel on one case, and returns its record with a `profile`.

    The other options are those of `bench`. The trace, which Perfetto and Chrome open, is stored
    with the record, and written to the file `trace` too.
    """

    if trace and Path(trace).is_file() and not _may_replace(Path(trace)):
        raise UsageError(f"{trace} exists and is not an earlier trace; choose another name")

    def annotate(harness: Harness, contender: Contender, record: Record) -> list[bytes]:
        record.profile, content = _profile_of(harness, contender, ncu, options.get("timeout", 120))
        if content and trace:
            try:
                Path(trace).parent.mkdir(parents=True, exist_ok=True)
                Path(trace).write_bytes(content)
            except OSError as error:
                raise UsageError(f"cannot write {trace}: {error.strerror}") from error
        return [content] if content else []

    def one_case(cases: list[Any]) -> list[Any]:
        if len(cases) > 1 and any(options.get(it) for it in ("shape", "shapes", "suite")):
            raise UsageError(f"profile takes one case, not {len(cases)}")
        return cases[-1:]

    options = {"baseline": NO_BASELINE, **options, "repeat": options.get("repeat") or _ROUNDS}
    return bench(kernel=kernel, select=one_case, annotate=annotate, **options)[-1]
