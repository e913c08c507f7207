# mypy: allow-untyped-defs, allow-incomplete-defs
"""The order in which Triton's programs visit output tiles."""

import triton
import triton.language as tl


@triton.jit
def grouped_tile(index, rows, cols, BAND: tl.constexpr):
    """Numbers tiles down the columns of a band, so that those that run together share L2."""
    top = index // (BAND * cols) * BAND
    height = tl.minimum(rows - top, BAND)
    within = index % (BAND * cols)
    return top + within % height, within // height
