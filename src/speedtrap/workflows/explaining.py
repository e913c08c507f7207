"""Adds to a failure the smallest case that shows it, and a command that repeats it."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.op import Op
from speedtrap.core.record import Finding
from speedtrap.formats.outside.distributions import GIVEN, STEPS, VARIED, describe
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.judge.tensors import tensors_in
from speedtrap.runner.contender import CaseResult, Contender
from speedtrap.runner.harness import Harness
from speedtrap.workflows.commands import case_flags, command_line

_SHRINKING_SECONDS = 3.0
_FEWEST_TRIES = 16
"""Even on a machine so busy that they take longer."""
_LARGEST_SHRUNK = 1 << 30
_NUMERIC = {"mismatch", "non-finite", "inexact"}
_OF_ONE_CASE = {*_NUMERIC, "out-of-bounds", "input-changed", "shape", "dtype", "exception"}
"""The kinds of failure that are worth a search."""
_OF_MANY_CASES = {
    "build",
    "race",
    "escaped-work",
    "output-reused",
    "wrong-when-timed",
    "declined",
    "declined-by-value",
}


def _errors(case_result: CaseResult) -> set[str]:
    found = {finding.kind for finding in case_result.findings if finding.severity == "error"}
    return found | _NUMERIC if found & _NUMERIC else found


def _smaller(size: int) -> Iterator[int]:
    """Among them those just past a power of two, as a fault at the edge of a tile needs."""
    edges = (2**power + 1 for power in range(size.bit_length()))
    yield from sorted(it for it in {1, 2, *edges, size // 2} if 0 < it < size)


def smallest_failure(contender: Contender, op: Op, case: Case, seed: int) -> Case | None:
    """Searches in a fresh worker. None if the case passes there, with no calls before it."""
    original, kinds = contender.result, _errors(contender.result)

    def fails(candidate: Case) -> bool:
        if not op.takes(candidate, contender.device):
            return False
        contender.begin(candidate)
        Harness(op, contender.device, seed).examine([contender], candidate)
        return bool(_errors(contender.result) & kinds)

    contender.stop()
    try:
        if not fails(case):
            return None
        deadline, tries = time.monotonic() + _SHRINKING_SECONDS, count()
        for dim in op.dims:
            for size in _smaller(case.shape[dim]):
                if next(tries) >= _FEWEST_TRIES and time.monotonic() > deadline:
                    return case
                if fails(candidate := case.but(shape={**case.shape, dim: size})):
                    case = candidate
                    break
        return case
    finally:
        contender.result = original


def _on_a_stronger_case(finding: Finding, contender: Contender, case: Case, seed: int) -> Finding:
    """Says that the problem's own inputs passed, and at what values the kernel broke."""
    if case.distribution == GIVEN or case.but(distribution=GIVEN) not in contender.passed:
        return finding
    text = f"the problem's own inputs passed; it broke on {describe(case.distribution)}"
    inputs = tensors_in(contender.op.make_inputs(case, seed, contender.device))
    floats = [x for x in inputs if x.is_floating_point() and x.itemsize > 1 and x.numel()]
    spans = [it for x in floats if math.isfinite(sum(it := (float(x.min()), float(x.max()))))]
    if spans and case.distribution not in (VARIED, STEPS):
        low, high = min(it[0] for it in spans), max(it[1] for it in spans)
        digits = 6 if high - low < abs(high) / 10 else 2
        text += f" (inputs from about {low:.{digits}g} to {high:.{digits}g})"
    return replace(finding, message=f"{finding.message}; {text}")


def explain(
    contender: Contender, op: Op, kernel: str, flags: Mapping[str, Any], whole: str
) -> None:
    """Of the contender's result, which has failed. `whole` is the command that was run, and
    `flags` are those of its options that bear on a single case."""
    case_result = contender.result
    at = next(at for at, it in enumerate(case_result.findings) if it.severity == "error")
    finding, case = case_result.findings[at], case_result.failed_on
    details = dict(finding.details)
    if contender.broken or finding.kind in _OF_MANY_CASES:
        case = None
    elif case and op.dims and finding.kind in _OF_ONE_CASE and op.bytes(case) < _LARGEST_SHRUNK:
        case = smallest_failure(contender, op, case, flags["seed"])
        if case is None and "earlier call" not in details.get("cause", ""):
            details["cause"] = (
                "it passes this case alone: it depends on earlier calls, or on chance"
            )
    elif "earlier call" in details.get("cause", ""):
        case = None
    if isinstance(op, OutsideProblem) and case_result.failed_on:
        finding = _on_a_stronger_case(finding, contender, case_result.failed_on, flags["seed"])
    details["repeat"] = whole
    if case:
        alone = {**case_flags(op, case), "distribution": case.distribution, "only": True, **flags}
        details |= {"smallest": str(case), "repeat": command_line(["check", kernel], alone)}
    case_result.findings[at] = replace(finding, details=details)
