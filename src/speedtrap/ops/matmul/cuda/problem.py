"""The types of the library's GEMM: what is asked, on what card, and one way to run it.

The planner's structs in ../planner/problem.h have the same fields, in the same order.
"""

from typing import NamedTuple

NONE, LINEAR, SCALED, GATED = "none", "linear", "scaled", "gated"
"""What an epilogue does: see `Fusion` in epilogue.cuh."""

KEPT, RESIDUAL, GRADIENT, GATED_GRADIENT = "kept", "residual", "gradient", "gated_gradient"
"""What it does with an auxiliary matrix: see `Aux` in persistent_params.h."""

SKINNY, SIMT = "skinny", "simt"
EVICT_A, EVICT_B, GPC_BY_ROW, GPC_BY_COLUMN, GPC_ROWS = 1, 2, 4, 8, 16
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
    aux: str = NONE
    invariant: bool = False
    """Whether a row's bits must not depend on the other rows."""

    @property
    def columns(self) -> int:
        """Those of b, which are twice the result's if the product is gated."""
        return 2 * self.n if self.fusion == GATED else self.n

    def kind(self) -> "Problem":
        """What decides which cubins it may need: all but its sizes and strides."""
        return self._replace(
            m=1, n=1, k=1, batch=1, straddling_a=False, straddling_b=False, invariant=False
        )

    def kind_name(self) -> str:
        """Such as `bf16 products (a row-major, b col-major, linear epilogue)`."""
        traits = [f"a {self.a_order}-major", f"b {self.b_order}-major"]
        traits += [f"{self.fusion} epilogue"] * (self.fusion != NONE)
        traits += [self.aux.replace("_", " ")] * (self.aux != NONE)
        traits += [f"{self.out} result"] * (self.out != self.dtype)
        traits += ["unaligned result"] * (not self.aligned_c)
        return f"{self.dtype} products ({', '.join(traits)})"


class Card(NamedTuple):
    name: str
    multiprocessors: int
    bandwidth: float
    """Of its memory, in bytes a microsecond."""
    filled: tuple[int, ...]
    """How many multiprocessors clusters of 1, 2, … 8 blocks can fill."""

    def places(self, cluster: int) -> int:
        """How many blocks run at once in clusters of that size; 0 if not even one cluster fits."""
        return self.filled[cluster - 1]


class Tiling(NamedTuple):
    """A build of a kernel, and the size of its tiles and clusters."""

    schedule: str
    """`SKINNY`, `SIMT`, or a `Schedule` of persistent_config.cuh."""
    m: int
    n: int
    cluster_m: int = 1
    cluster_n: int = 1
    consumers: int = 2
    swapped: bool = False
    """Then `m`, `n`, the cluster and the kernel's hints are those of the transposed product."""
    stream_k: bool = False
    """Then a plan's `splits` apply to the tiles of the last wave alone: see stream_k.h."""

    def __str__(self) -> str:
        blocks = (self.cluster_m, self.cluster_n)
        cluster = "" if blocks == (1, 1) else " in clusters of {}x{}".format(*blocks)
        return f"{self.schedule} {self.m}x{self.n}{cluster}{', swapped' * self.swapped}"


class Plan(NamedTuple):
    """A tiling, and the run-time fields of `GemmArgs`."""

    tiling: Tiling
    splits: int = 1
    band: int = 0
    stages: int = 0
    hints: int = 0

    def __str__(self) -> str:
        if self.tiling.stream_k:
            return f"{self.tiling}, Stream-K on the last wave, in {self.splits} segments"
        return f"{self.tiling}" + (f", K split {self.splits} ways" if self.splits > 1 else "")
