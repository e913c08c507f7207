"""The job that races a kernel on one case, and then traces one call of it."""

import json
import re
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import SpeedtrapError, Unavailable
from speedtrap.core.record import Record
from speedtrap.judge.libraries import is_vendor_kernel
from speedtrap.records.blobs import digest
from speedtrap.runner.contender import Contender
from speedtrap.runner.harness import Harness
from speedtrap.timing import card_lock
from speedtrap.toolchains import machine_code
from speedtrap.toolchains.native import Binary
from speedtrap.workflows.counters import counters
from speedtrap.workflows.executors.job import JobContext, Reply
from speedtrap.workflows.jobs.race import RaceSession
from speedtrap.workflows.request import Request

_ON_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")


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
    units = contender.kernel.program.units() if contender.kernel.language != "triton" else ()
    # The kernel has run, so a variant that is not yet built is none of those that it launched.
    built = [it for it in units if not isinstance(it, Binary) or it.up_to_date()]
    functions = []
    with suppress(SpeedtrapError, subprocess.CalledProcessError), ThreadPoolExecutor() as pool:
        for found in pool.map(lambda unit: machine_code.resources(unit.build()), built):
            functions += found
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
    with card_lock.alone():
        trace = harness.trace(contender, case)
    if trace is None:
        return None, b""
    found = summarise(trace)
    if contender.device == "cuda":
        _add_spills(found["launches"], contender)
    try:
        if not ncu or contender.device != "cuda":
            raise Unavailable("they were not asked for" if not ncu else "they are a GPU's")
        contender.stop()  # Its tracing would hold the counters.
        with card_lock.alone():
            found["counters"] = counters(contender.spec, contender.op, case, timeout)
    except Unavailable as error:
        found["counters"], found["counters_skipped"] = None, str(error)
    content = json.dumps({"traceEvents": trace["events"]}).encode()
    return found | {"trace": digest(content)}, content


def profile_case(context: JobContext, request: Request, case: Case, ncu: bool) -> Reply:
    session = context.session(RaceSession, request)

    def annotate(contender: Contender, record: Record) -> list[bytes]:
        record.profile, trace = _profile_of(session.harness, contender, ncu, request.judge.timeout)
        return [trace] if trace else []

    return session.race(case, context.progress, annotate=annotate)
