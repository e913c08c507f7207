"""Shapes as users give them: `4096x4096x4096`, or a table with a column for each dimension."""

import csv
import io
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Op
from speedtrap.formats import columns
from speedtrap.formats.source import parse_value, read_bytes

MOST_CASES = 10_000

_MOST_ROWS = 3 * MOST_CASES
"""With comments, and headers that are repeated."""
_END = "\uffff"
"""Follows the last line, so that a quote left open shows by swallowing it."""
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_DELIMITERS = ",;\t|"
_GROUPED = re.compile(r"[1-9]\d{0,2}([,_' \u00a0\u202f’]\d{3})+(\.0*)?", re.A)
_PLAIN = re.compile(r"\+?(\d{1,18})([.,]0{0,2}|[.,]0{4,})?|(\d{4,18})[.,]000", re.A)
_SCIENTIFIC = re.compile(r"(\d)\.?(\d*)[eE]\+?(\d{1,2})", re.A)
_WIDE_DIGITS = {0xFF10 + digit: str(digit) for digit in range(10)}
_SUMMARIES = ("total", "totals", "grand total", "sum", "average")

Row = tuple[int, list[str]]
"""A line number, and the cells."""


def _size(text: str, dim: str) -> int:
    text = text.strip().translate(_WIDE_DIGITS)
    if _GROUPED.fullmatch(text):
        return int(re.sub(r"\D", "", text.partition(".")[0]))
    if plain := _PLAIN.fullmatch(text):
        return int(plain[1] or plain[3])
    if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text, re.A):
        whole = text.replace(".", "")
        raise UsageError(
            f"{dim} is {text!r}, which may or may not mean {whole}; write it in digits"
        )
    if scientific := _SCIENTIFIC.fullmatch(text):
        if len(scientific[2]) >= int(scientific[3]) and float(text).is_integer():
            return int(float(text))
        raise UsageError(f"{dim} is {text!r}, which may have lost digits; write it out in full")
    raise UsageError(f"{dim} must be a whole number, zero or more, not {text!r}")


def parse_shape(op: Op, text: str) -> list[int]:
    """One number stands for all dimensions. Beside an x, a comma groups digits."""
    bare = text.strip().strip("()[]")
    commas = len(op.dims) > 1 and not re.search(r"[xX×*]", bare)
    parts = re.split("," if commas else r"[xX×*]", bare)
    if commas and any(re.fullmatch(r"0\d\d", part) for part in parts[1:]):
        raise UsageError(
            f"the commas of {text!r} may part sizes or group digits; part sizes with x"
        )
    if len(parts) == 1:
        parts *= len(op.dims)
    if len(parts) != len(op.dims):
        wanted = "x".join(map(str.upper, op.dims))
        raise UsageError(f"a shape of {op.name} is {wanted}, not {text!r}")
    return [_size(part, dim) for part, dim in zip(parts, op.dims, strict=True)]


def parse_layout(op: Op, text: str) -> str:
    if text.lower() not in op.layouts:
        raise unknown(f"{op.name} layout", text, op.layouts)
    return text.lower()


def parse_options(op: Op, options: Mapping[str, Any]) -> dict[str, Any]:
    for key in options.keys() - op.options:
        raise unknown(f"{op.name} option", key, op.options)
    return dict(options)


def _decode(content: bytes) -> str:
    from charset_normalizer import from_bytes

    # The library ranks readings by how much they resemble prose. A table is mostly ASCII instead.
    readings = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        raise UsageError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return min(map(str, readings), key=lambda text: len(re.sub(r"[\t-~]", "", text)))


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Those that hold more than blanks and rules, each with the line on which it starts."""
    lines = io.StringIO(text + "\n", newline=None)
    reader = csv.reader(chain(lines, [_END]), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in cells]
            if cells != [_END] and any(cell.strip("-=:") for cell in cells):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error:
        raise UsageError(f"line {start}: a cell is too long, or a quote is never closed") from None


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not cells[-1].endswith(_END)


def _table(op: Op, text: str) -> tuple[Row, list[Row]]:
    """The header, which is the first row to name every dimension, and the rows below it."""
    nearest, commented = (0, -1, [*op.dims]), None
    for delimiter in _DELIMITERS:
        rows = list(islice(_rows(text, delimiter), _MOST_ROWS + 1))
        for at, (line, cells) in enumerate(rows):
            if absent := columns.missing_dims(op, cells):
                nearest = max(nearest, (len(op.dims) - len(absent), -line, absent))
                continue
            if len(rows) > _MOST_ROWS:
                raise UsageError(f"line {rows[-1][0]}: past the limit of {MOST_CASES:,} cases")
            if commented and _is_comment(cells):
                continue
            body = [it for it in rows[at + 1 :] if it[1] != cells and not _is_comment(it[1])]
            if not _is_comment(cells):
                return (line, cells), body
            commented = (line, cells), body  # As NumPy writes it; it serves if no other does.
    if commented:
        return commented
    raise UsageError(f"line {-nearest[1]}: the header has no column {', '.join(nearest[2])}")


def _option(text: str) -> Any:
    """A count is spelt as freely as a size."""
    whole = _GROUPED.fullmatch(text) or re.fullmatch(r"\d+\.0", text, re.A)
    return _size(text, "") if whole else parse_value(text)


def _case(op: Op, header: list[str], cells: list[str], dtype: str) -> Case:
    if cells[-1].endswith(_END):
        raise UsageError("a quote is opened and never closed")
    split = re.search(r",[1-9]\d{0,2},\d{3},", f",{','.join(cells)},")
    surplus = cells[len(header) :]
    spilled = surplus and split and cells[len(header) - 1].isdigit() and header[-1] not in op.dims
    if any(surplus) or spilled:
        text = f"{len(cells)} cells lie under {len(header)} columns"
        raise UsageError(f'{text}; a number such as 4,096 needs quotes: "4,096"')
    if label := next((it for it in cells[:2] if it.lower().rstrip(":") in _SUMMARIES), None):
        raise UsageError(f"{label!r} looks like a summary of the other rows; remove or rename it")
    row = dict(zip(header, cells, strict=False))
    for dim in op.dims:
        if re.fullmatch(r"0\d\d", row.get(dim, "")):
            raise UsageError(f'{dim} is {row[dim]}; a number such as 4,096 needs quotes: "4,096"')
    options = {key: _option(row[key]) for key in op.options if row.get(key)}
    return op.case(
        [_size(row.get(dim, ""), dim) for dim in op.dims],
        parse_dtype(row.get("dtype") or dtype),
        layout=parse_layout(op, row.get("layout") or op.layouts[0]),
        name=row.get("name", ""),
        suite=row.get("suite", "").lower(),
        **({"options": options} if options else {}),
    )


def _cases(op: Op, path: Path, text: str, dtype: str) -> Iterator[Case]:
    (line, titles), rows = _table(op, text)
    if len(rows) > MOST_CASES:
        raise UsageError(f"line {rows[MOST_CASES][0]}: past the limit of {MOST_CASES:,} cases")
    try:
        body = [cells for _, cells in rows]
        fields = columns.fields_of(op, titles, body)
        for line, cells in rows:  # noqa: B007 (the error below names it)
            yield _case(op, fields, cells, dtype)
    except UsageError as error:
        raise UsageError(f"line {line}: {error}") from None
    if ignored := columns.ignored(titles, fields, body):
        warnings.warn(
            f"{path}: {op.name} ignores these columns: {', '.join(ignored)}", stacklevel=1
        )


def read_shapes(op: Op, path: Path, dtype: str) -> list[Case]:
    """`dtype` serves the rows that name none."""
    content = read_bytes(path)
    if not content and not path.is_file():
        raise UsageError(f"{path} gave nothing; a pipe can be read only once, so save it as a file")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{path} is a workbook; save it as CSV")
    try:
        cases = list(_cases(op, path, _decode(content), dtype))
    except UsageError as error:
        raise UsageError(f"{path}, {error}") from None
    if not cases:
        raise UsageError(f"{path} holds no shapes")
    return cases
