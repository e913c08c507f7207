"""Turns the options that name cases into a list of cases."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Op
from speedtrap.formats.shapes import parse_layout, parse_shape, read_shapes
from speedtrap.workflows.machine import memory_bytes

Shape = str | Sequence[int]

_COPIES = 4
"""The fewest copies of a case's tensors that the judge and a worker hold between them."""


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

    def dtypes(self, op: Op) -> list[str]:
        dtypes = [parse_dtype(str(dtype)) for dtype in many(self.dtype)]
        for dtype in dtypes:
            _check_dtype(op, dtype)
        return dtypes

    def _listed(self, op: Op, dtype: str) -> list[Case]:
        shapes = many(self.shape)
        if shapes and all(isinstance(size, int) for size in shapes):
            shapes = [shapes]
        texts = (it if isinstance(it, str) else "x".join(map(str, it)) for it in shapes)
        cases = [op.case(parse_shape(op, text), dtype) for text in texts]
        file, suites = Path(self.shapes) if self.shapes else op.suites, many(self.suite)
        rows = read_shapes(op, file, dtype) if file and (self.shapes or suites) else []
        for suite in suites:
            if not any(row.suite == suite for row in rows):
                raise unknown("suite", suite, (row.suite for row in rows if row.suite))
        return cases + [row for row in rows if not suites or row.suite in suites]

    def cases(self, op: Op, usual_dtype: str, default: Sequence[Case] = ()) -> list[Case]:
        """The named cases, or else `default`, in each dtype and layout asked for."""
        dtypes, layouts = self.dtypes(op), [parse_layout(op, it) for it in many(self.layout)]
        cases = [
            case.but(dtype=dtype, layout=layout)
            for case in self._listed(op, usual_dtype) or default
            for dtype in dtypes or [case.dtype]
            for layout in layouts or [case.layout]
        ]
        for case in cases:
            _check_dtype(op, case.dtype)
        return list(dict.fromkeys(cases))


def _check_dtype(op: Op, dtype: str) -> None:
    if dtype not in op.dtypes:
        raise UsageError(f"{op.name} takes dtype {', '.join(op.dtypes)}, not {dtype}")


def check_fits(op: Op, cases: Iterable[Case], device: str) -> None:
    """Refuses a case that cannot fit, before anything is allocated."""
    for case in cases:
        needed, there = _COPIES * op.bytes(case), memory_bytes(device)
        if needed > there:
            raise UsageError(
                f"{case} is too large: it needs at least {needed / 2**30:,.1f} GiB of memory, "
                f"and the {device} device has {there / 2**30:,.1f} GiB"
            )
