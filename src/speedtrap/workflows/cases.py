"""Turns the options that name cases into a list of cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speedtrap.core.case import BACKWARD, FORWARD, Case
from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Op
from speedtrap.core.record import GIVEN_INPUTS
from speedtrap.formats.gradients.passes import UPSTREAM_LAYOUTS
from speedtrap.formats.model_shapes.cases import model_cases
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.outside.function_problem import FunctionProblem
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.shapes import (
    MOST_CASES,
    parse_layout,
    parse_options,
    parse_shape,
    read_shapes,
)
from speedtrap.formats.spec import Assignments, combinations
from speedtrap.runner.contender import Contender
from speedtrap.workflows.machine import memory_bytes

Shape = str | Sequence[int]

PLAIN_DISTRIBUTIONS = ("normal", GIVEN)
"""That of our ops, and that of an outside problem."""
_SLOW_FLOPS = 1e9
_SMALL_BYTES = 1 << 26
_COPIES = 2
"""The fewest copies of a case's tensors that the judge holds, and that each worker does."""


def many(value: Any) -> list[Any]:
    """An option that may be given once, several times or not at all, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


@dataclass(frozen=True)
class CaseOptions:
    shape: Shape | Sequence[Shape] | None = None
    shapes: str | Path | None = None
    suite: str | Sequence[str] | None = None
    dtype: Any = None
    """Names or PyTorch dtypes. They override those of a shape file, as `layout` does."""
    layout: str | Sequence[str] | None = None
    option: Assignments = None
    from_model: str | Path | None = None
    distribution: str | None = None

    def dtypes(self, op: Op) -> list[str]:
        dtypes = [parse_dtype(str(dtype)) for dtype in many(self.dtype)]
        for dtype in dtypes:
            _check_dtype(op, dtype)
        return dtypes

    def listed(self, op: Op, dtype: str) -> list[Case]:
        """The shapes that were named. `dtype` serves those that come with none."""
        shapes = many(self.shape)
        if not op.dims and (shapes or self.shapes or self.suite or self.from_model):
            raise UsageError(f"{op.name} has its own sizes; change them with --set NAME=VALUE")
        if shapes and all(isinstance(size, int) for size in shapes):
            shapes = [shapes]
        texts = (it if isinstance(it, str) else "x".join(map(str, it)) for it in shapes)
        cases = [op.case(parse_shape(op, text), dtype) for text in texts]
        cases += model_cases(op, Path(self.from_model), dtype) if self.from_model else []
        file = Path(self.shapes) if self.shapes else op.suites
        suites = [name.lower() for name in many(self.suite)]
        rows = read_shapes(op, file, dtype) if file and (self.shapes or suites) else []
        if self.from_model and not self.shapes:
            rows, cases = [it for it in cases if it.suite], [it for it in cases if not it.suite]
        for suite in suites:
            if not any(row.suite == suite for row in rows):
                raise unknown("suite", suite, (row.suite for row in rows if row.suite))
        return cases + [row for row in rows if not suites or row.suite in suites]

    def cases(self, op: Op, usual_dtype: str, default: Sequence[Case] = ()) -> list[Case]:
        """The named cases, or else `default`, in each dtype and layout asked for."""
        dtypes, layouts = self.dtypes(op), [parse_layout(op, it) for it in many(self.layout)]
        options = [parse_options(op, it) for it in combinations(self.option, "--option")]
        cases = [
            case.but(
                dtype=dtype, layout=layout, distribution=self.distribution or case.distribution
            )
            for case in self.listed(op, usual_dtype) or default
            for dtype in dtypes or [case.dtype]
            for layout in layouts or [case.layout]
        ]
        if (count := len(cases) * len(options)) > MOST_CASES:
            raise UsageError(f"{count:,} cases are more than the limit of {MOST_CASES:,}")
        for case in cases:
            _check_dtype(op, case.dtype)
        return list(dict.fromkeys(_with_options(op, case, it) for case in cases for it in options))


def _with_options(op: Op, case: Case, options: dict[str, Any]) -> Case:
    """Through the op, which checks their values."""
    if not options:
        return case
    made = op.case(case.sizes(*op.dims), case.dtype, options=case.options | options)
    return case.but(options=made.options)


def _check_dtype(op: Op, dtype: str) -> None:
    if dtype not in op.dtypes:
        raise UsageError(f"{op.name} takes dtype {', '.join(op.dtypes)}, not {dtype}")


def check_fits(op: Op, cases: Iterable[Case], device: str, workers: int = 1) -> None:
    """Refuses a case that cannot fit, before anything is allocated. On a GPU that is short of
    room, the workers take turns to hold it."""
    copies, there = _COPIES * (1 + (workers if device == "cpu" else 1)), memory_bytes(device)
    for case in cases:
        needed = copies * max(op.bytes(case), *case.shape.values(), 0)
        if needed > there:
            raise UsageError(
                f"{case} is too large: it needs at least {needed / 2**30:,.1f} GiB of memory, "
                f"and the {device} device has {there / 2**30:,.1f} GiB"
                + ("" if op.dims else "; shrink it with --set")
            )


def cases_to_check(
    op: Op, contender: Contender, options: CaseOptions, only: bool = False
) -> list[Case]:
    """Under `--backward`, each case with no gradient wanted, and then under autograd."""
    cases = _plain_cases(op, contender, options, only)
    if not op.directions or contender.broken:
        return cases
    ordinary = [it for it in cases if it.distribution in PLAIN_DISTRIBUTIONS or only]
    backward = [
        it.but(direction=BACKWARD) for it in cases if op.has_gradients_on(it, contender.device)
    ]
    dense = [it for it in backward if it.plain() in ordinary and it.layout == op.layouts[0]]
    small = [it for it in dense if op.bytes(it) <= _SMALL_BYTES] or dense[:1]
    strided = [
        case.but(upstream=layout)
        for case in sorted(small, key=lambda it: (min(2, *it.shape.values(), 2), op.bytes(it)))[-2:]
        for layout in UPSTREAM_LAYOUTS
    ]
    forward = cases + [it.but(direction=FORWARD) for it in ordinary]
    return forward * (FORWARD in op.directions) + backward + strided


def _plain_cases(op: Op, contender: Contender, options: CaseOptions, only: bool) -> list[Case]:
    """The named cases with their neighbours, and the op's own, the small ones first. An outside
    problem is checked in its own dtype, unless another is asked for."""
    kernel, device, asked = contender.kernel, contender.device, options.dtypes(op)
    for refused in set(asked) - set(kernel.dtypes):
        raise UsageError(f"{kernel.name} takes {' or '.join(kernel.dtypes)}, not {refused}")
    dtypes = asked or list(kernel.dtypes[:1] if isinstance(op, OutsideProblem) else kernel.dtypes)
    named = [case for dtype in dtypes for case in options.cases(op, dtype)]
    if contender.broken:
        return (named or op.bench_cases(dtypes[0], device))[:1]
    if isinstance(op, OutsideProblem):  # Before its own code runs to find the stronger cases.
        named = options.cases(op, dtypes[0], op.given_cases(dtypes[0], timed=False))
    elif not named and (options.layout or options.option or options.distribution):
        named = options.cases(op, dtypes[0], op.bench_cases(dtypes[0], "cpu")[:1])
    check_fits(op, named, device)
    if only and not named:
        raise UsageError("--only needs a case: name one with --shape")
    given = contender.spec.problem.inputs == GIVEN_INPUTS
    if given and options.distribution not in (None, *PLAIN_DISTRIBUTIONS):
        raise UsageError(f"--inputs given leaves out the distribution {options.distribution}")
    if only or (given and isinstance(op, OutsideProblem)):
        return named
    if isinstance(op, FunctionProblem):
        return op.cases_around(named, device)
    cases = [near for case in named for near in op.neighbours(case)]
    for at, dtype in enumerate(dict.fromkeys(case.dtype for case in named) or dtypes):
        own = op.check_cases(dtype, device)
        if at and device == "cpu" and not asked:  # Most CPUs take seconds for these in 16 bits.
            own = [case for case in own if (op.flops(case) or 0) < _SLOW_FLOPS]
        cases += own
    cases = [it for it in cases if not given or it.distribution in PLAIN_DISTRIBUTIONS]
    check_fits(op, cases, device)
    return sorted(dict.fromkeys(cases), key=lambda case: max(2, op.bytes(case).bit_length() // 8))
