"""The words of the library's GEMM: what is asked, and one way to run it."""

from typing import NamedTuple

NONE, LINEAR, SCALED, GATED = "none", "linear", "scaled", "gated"
"""What an epilogue does: see `Fusion` in epilogue.cuh."""

SKINNY, SIMT = "skinny", "simt"
EVICT_A, EVICT_B, SEAT_BY_ROW, SEAT_BY_COLUMN = 1, 2, 4, 8
"""See `Hint` in gemm_args.h."""
COPY_A, COPY_B = 256, 512
"""Hints for the host: realign a straddling operand first."""


class Problem(NamedTuple):
    """All that the choice of a plan depends on, the card aside."""

    m: int
    n: int
    k: int
    batch: int
    dtype: str
    out: str
    a_order: str
    b_order: str
    fusion: str = NONE
    aligned_c: bool = True
    """Whether TMA can write the result."""
    straddling_a: bool = False
    """Whether the operand's lines start between cache lines, which doubles its loads' cost."""
    straddling_b: bool = False


class Card(NamedTuple):
    name: str
    multiprocessors: int
    bandwidth: float
    """Of its memory, in bytes a microsecond."""


class Tiling(NamedTuple):
    """What is fixed when a kernel is built."""

    schedule: str
    """`SKINNY`, `SIMT`, or a `Schedule` of persistent_config.cuh."""
    m: int
    n: int
    cluster_m: int = 1
    cluster_n: int = 1
    consumers: int = 2

    def __str__(self) -> str:
        blocks = (self.cluster_m, self.cluster_n)
        cluster = "" if blocks == (1, 1) else " in clusters of {}x{}".format(*blocks)
        return f"{self.schedule} {self.m}x{self.n}{cluster}"


class Plan(NamedTuple):
    """A tiling, and the run-time fields of `GemmArgs`."""

    tiling: Tiling
    splits: int = 1
    band: int = 0
    stages: int = 0
    hints: int = 0

    def __str__(self) -> str:
        return f"{self.tiling}" + (f", K split {self.splits} ways" if self.splits > 1 else "")
