"""`--sanitize`: the cases that passed, once more under compute-sanitizer."""

import re
from collections.abc import Sequence

from speedtrap.core.case import Case
from speedtrap.core.errors import Unavailable
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.runner import nvidia_tools
from speedtrap.runner.contender import Contender

_MOST_CASES = 24
_MARK = "========= "
_FAULT = re.compile(r"Invalid |Error: |Race reported|Misaligned|Out-of-range|Stack overflow")


def _chosen(op: Op, cases: Sequence[Case]) -> list[Case]:
    """One of each shape and layout, the small ones first: the tool slows a kernel greatly."""
    distinct = {(case.size, case.layout, str(case.options)): case for case in reversed(cases)}
    return sorted(distinct.values(), key=op.bytes)[:_MOST_CASES]


def read_report(tool: str, log: str) -> list[Finding]:
    """Raises if the tool did not get to the end, and found nothing on the way."""
    lines = log.splitlines()
    for at, line in enumerate(lines):
        if (
            line.startswith(_MARK)
            and _FAULT.match(line, len(_MARK))
            and "not supported" not in line
        ):
            report = [it.removeprefix(_MARK).strip() for it in lines[at : at + 4] if _MARK in it]
            started = [it for it in lines[:at] if it.startswith(nvidia_tools.STARTED)]
            case = started[-1].removeprefix(nvidia_tools.STARTED) if started else None
            return [Finding("sanitizer", f"{tool}: " + "\n".join(report), case=case)]
    if nvidia_tools.FINISHED not in lines or "Device not supported" in log:
        reason = next((it for it in lines if "rror" in it), lines[-1] if lines else "no output")
        raise Unavailable(f"compute-sanitizer cannot run here: {reason.removeprefix(_MARK)}")
    return []


def sanitize(contender: Contender, op: Op, cases: Sequence[Case], timeout: float) -> list[Finding]:
    """memcheck, then racecheck. Each tensor gets an allocation of its own, so that even a read
    just past its end shows."""
    chosen, uncached = _chosen(op, cases), {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    try:
        if contender.device != "cuda":
            raise Unavailable("compute-sanitizer checks GPU kernels only")
        for tool in ("memcheck", "racecheck"):
            command = ["compute-sanitizer", "--tool", tool, "--show-backtrace", "device"]
            command += ["--print-limit", "4", "--report-api-errors", "no"]
            command += ["--padding", "256"] if tool == "memcheck" else []
            command += ["--kernel-name-exclude", "kns=2at6native"]
            log = nvidia_tools.run_under(command, contender.spec, op, chosen, timeout, uncached)
            if found := read_report(tool, log):
                return found
    except Unavailable as error:
        return [Finding("unavailable", f"--sanitize was skipped: {error}", "note")]
    text = f"memcheck and racecheck found nothing on {len(chosen)} cases"
    return [Finding("sanitized", text, "note")]
