# mypy: allow-untyped-defs, allow-incomplete-defs
"""What Triton kernels over rows share: the tile of a program, and how it is chosen."""

from functools import partial
from typing import Any

import triton
import triton.language as tl

from speedtrap.library.steps import Steps
from speedtrap.ops.rowwise.launch import Rows

_LEAST_TILE = 2048
_LONGEST_HELD = 32768
_STREAMED = 8192


def tiling(cols: int) -> dict[str, Any]:
    """A tile is ROWS x COLS. `WHOLE` says that it spans the rows, which are then read once."""
    whole = cols <= _LONGEST_HELD
    width = triton.next_power_of_2(cols) if whole else _STREAMED
    rows = max(1, _LEAST_TILE // width)
    warps = min(max(rows * width // 1024, 4), 16) if whole else 16
    return {"ROWS": rows, "COLS": width, "WHOLE": whole, "num_warps": warps}


def launch_on_rows(steps: Steps, kernel: Any, rows: Rows, *extras: Any) -> None:
    tile = tiling(rows.cols)
    steps.call(partial(kernel[(triton.cdiv(rows.rows, tile["ROWS"]),)], **tile), *rows, *extras)


@triton.jit
def own_rows(x, out, rows, cols, stride, ROWS: tl.constexpr):
    """Columns of pointers to this program's rows, and of whether each exists."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    return x + row * stride, out + row * cols, row < rows


def unit_settings() -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The constants and the options of a few typical specialisations."""
    settings = [dict(tiling(cols)) for cols in (128, 4096, 131072)]
    return [(it, {"num_warps": it.pop("num_warps")}) for it in settings]
