"""`audit`: can this problem tell a right kernel from a fake?"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Op
from speedtrap.formats.spec import Assignments, combinations, problem_spec
from speedtrap.judge.comparison import Comparison
from speedtrap.judge.expectation import Expectation
from speedtrap.judge.fakes import FAKES, Fake, own_outputs
from speedtrap.judge.settings import full_precision
from speedtrap.workflows.cases import CaseOptions, Shape, check_fits
from speedtrap.workflows.machine import choose_device, require

USUAL_TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "bf16": 1e-2, "fp8": 1e-1}
_SEEDS = 3


@dataclass(frozen=True)
class FakeResult:
    fake: str
    passes_allclose: bool | None
    """None if there is no such fake: no input has the output's shape, say."""
    passes_check: bool | None


@dataclass(frozen=True)
class Audit:
    problem: str
    case: Case
    tolerance: float
    fakes: list[FakeResult]

    @property
    def passing(self) -> list[str]:
        return [it.fake for it in self.fakes if it.passes_allclose]

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "weak": bool(self.passing), "passing": self.passing}


def _passes_allclose(
    fake: Fake, op: Op, case: Case, seed: int, device: str, tolerance: float
) -> bool | None:
    for trial in range(seed, seed + _SEEDS):
        if (offered := fake(op, case, trial, device)) is None:
            return None
        for x, y in zip(offered, own_outputs(op, case, trial, device), strict=True):
            if x.shape != y.shape or not torch.allclose(y.float(), x.float(), tolerance, tolerance):
                return False
    return True


def passes_check(fake: Fake, op: Op, cases: Sequence[Case], seed: int, device: str) -> bool:
    """By the rule, on the inputs that `check` would use. With no evidence it does not pass."""
    evidence = False
    for case in cases:
        pooled, trial, needed = Comparison(), 0, 1
        while trial < needed and (offered := fake(op, case, seed + trial, device)) is not None:
            expectation = Expectation(op, case, seed + trial, device)
            pooled.pool(expectation.compare(offered, op.precision(case, device)))
            trial, needed = trial + 1, expectation.seeds_needed
        if pooled.conclude():
            return False
        evidence |= not pooled.doubt()
    return evidence


def audit(
    problem: str | Path,
    *,
    set: Assignments = None,
    device: str | None = None,
    shape: Shape | Sequence[Shape] | None = None,
    dtype: Any = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> list[Audit]:
    """One for each case: the first that the problem is timed on, unless shapes are named."""
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise UsageError(f"tolerance must be zero or more, not {tolerance}")
    ops = [problem_spec(problem, values).load() for values in combinations(set, "--set")]
    require(device := choose_device(device))
    options = CaseOptions(shape, dtype=dtype)
    return [it for op in ops for it in _audit(op, options, device, tolerance, seed)]


def _audit(
    op: Op, options: CaseOptions, device: str, tolerance: float | None, seed: int
) -> list[Audit]:
    usual = op.dtypes[0]
    cases = options.cases(op, usual, op.bench_cases(usual, device)[:1])
    check_fits(op, cases, device)
    audits = []
    with full_precision():
        for case in cases:
            allowed = USUAL_TOLERANCES[case.dtype] if tolerance is None else tolerance
            probes, results = op.probes_on(case, device), []
            for name, fake in FAKES.items():
                usually = _passes_allclose(fake, op, case, seed, device, allowed)
                here = None if usually is None else passes_check(fake, op, probes, seed, device)
                results.append(FakeResult(name, usually, here))
            audits.append(Audit(op.name, case, allowed, results))
    return audits
