"""What each column of a shape file means, by the names that people and other programs give it."""

import re
from collections.abc import Sequence

from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Op

_OTHER_NAMES = {
    "dtype": ("datatype", "dtypes", "torchdtype", "inputdtype", "indtype", "elementtype"),
    "batch": ("batchsize", "batchcount", "batches", "numbatches", "nbatch", "bs", "bsz", "b"),
    "name": ("label", "layer", "layername", "case", "casename", "shapename"),
    "rows": ("nrows", "numrows"),
    "cols": ("columns", "ncols", "numcols", "numcolumns"),
    "input": ("inputsize",),
    "hidden": ("hiddensize",),
    "output": ("outputsize",),
    "eps": ("epsilon",),
    "activation": ("act",),
    "bias": ("hasbias", "usebias"),
}
_PERHAPS_DTYPE = ("type", "precision")
"""These also head columns of other things, so they count only if they hold dtypes."""


def _key(title: str) -> str:
    return re.sub(r"[\s_.-]", "", title.lower().removeprefix("#"))


def missing_dims(op: Op, titles: Sequence[str]) -> list[str]:
    keys = {*map(_key, titles)}
    return [it for it in op.dims if keys.isdisjoint((_key(it), *_OTHER_NAMES.get(it, ())))]


def _holds_dtypes(rows: Sequence[Sequence[str]], column: int) -> bool:
    """One is enough: a misspelt or unknown one among them must be refused."""
    for cell in {cell for row in rows for cell in row[column : column + 1]}:
        try:
            return bool(parse_dtype(cell))
        except UsageError:
            continue
    return False


def fields_of(op: Op, titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """For each column: a dimension, an option, `dtype`, `layout`, `name`, `suite`, or nothing.
    A field's own name goes before its other names."""
    keys, fields = [*map(_key, titles)], [""] * len(titles)
    for field in (*op.dims, *op.options, "dtype", "layout", "name", "suite"):
        columns = [at for at, key in enumerate(keys) if key == _key(field)]
        columns = columns or [
            at for at, key in enumerate(keys) if key in _OTHER_NAMES.get(field, ())
        ]
        if field == "dtype" and not columns:
            perhaps = (at for at, key in enumerate(keys) if key in _PERHAPS_DTYPE)
            columns = [at for at in perhaps if _holds_dtypes(rows, at)]
        if len(columns) > 1 and field not in ("name", "suite"):
            named = " and ".join(titles[at] for at in columns[:2])
            raise UsageError(f"two columns give {field}: {named}")
        for at in columns[:1]:
            fields[at] = fields[at] or field
    return fields


def ignored(
    titles: Sequence[str], fields: Sequence[str], rows: Sequence[Sequence[str]]
) -> list[str]:
    """The columns that mean nothing here. An empty one with no title is none."""
    return [
        repr(title) if title else f"number {at + 1}"
        for at, title in enumerate(titles)
        if not fields[at] and (title or any(any(row[at : at + 1]) for row in rows))
    ]
