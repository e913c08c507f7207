"""Shapes as users give them: `4096x4096x4096`, or a CSV file with a column for each dimension."""

import csv
import io
import re
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Op


def _size(text: str, dim: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise UsageError(f"{dim} must be a whole number, zero or more, not {text.strip()!r}")
    return int(text)


def parse_shape(op: Op, text: str) -> list[int]:
    """One number stands for all dimensions."""
    parts = re.split(r"[xX×,]", text)
    if len(parts) == 1:
        parts *= len(op.dims)
    if len(parts) != len(op.dims):
        raise UsageError(
            f"a shape of {op.name} is {'x'.join(map(str.upper, op.dims))}, not {text!r}"
        )
    return [_size(part, dim) for part, dim in zip(parts, op.dims, strict=True)]


def parse_layout(op: Op, text: str) -> str:
    if text.lower() not in op.layouts:
        raise unknown(f"{op.name} layout", text, op.layouts)
    return text.lower()


def _case(op: Op, row: dict[str, str], dtype: str) -> Case:
    return op.case(
        [_size(row.get(dim, ""), dim) for dim in op.dims],
        parse_dtype(row.get("dtype") or dtype),
        layout=parse_layout(op, row.get("layout") or op.layouts[0]),
        name=row.get("name", ""),
        suite=row.get("suite", ""),
    )


def read_shapes(op: Op, path: Path, dtype: str) -> list[Case]:
    """`dtype` serves the rows that name none."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"cannot read {path}: {error}") from error
    reader = csv.reader(io.StringIO(text))
    header = [cell.strip().lower() for cell in next(reader, [])]
    if absent := [dim for dim in op.dims if dim not in header]:
        raise UsageError(f"{path}, line 1: the header has no column {', '.join(absent)}")
    cases = []
    for cells in filter(any, reader):
        try:
            cases.append(_case(op, dict(zip(header, map(str.strip, cells), strict=False)), dtype))
        except UsageError as error:
            raise UsageError(f"{path}, line {reader.line_num}: {error}") from None
    if not cases:
        raise UsageError(f"{path} holds no shapes")
    return cases
