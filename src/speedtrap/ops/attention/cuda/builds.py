"""The builds of the attention kernels, and which of them a call gets."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

from speedtrap.toolchains.nvrtc import HOPPER, Cubin, CubinFamily

SIZES = (64, 128, 256)
DTYPES = ("bf16", "fp16")
_SPEEDS = {2: 1.0, 3: 1.15}
"""Of the forward pass on whole tiles, by the number of consumers."""

_HERE = Path(__file__).parent
_FORWARD = CubinFamily(_HERE / "forward.cu", off_if_serialized="Q_IN_REGISTERS")
_DECODE, _BACKWARD = CubinFamily(_HERE / "decode.cu"), CubinFamily(_HERE / "backward.cu")


class Kind(NamedTuple):
    """What every build is particular to."""

    dtype: str
    size: int
    capped: bool


def _build(family: CubinFamily, kind: Kind, tiling: Mapping[str, object]) -> Cubin:
    macros = {**kind._asdict(), **tiling}
    return family.get(HOPPER, **{name.upper(): value for name, value in macros.items()})


class Forward(NamedTuple):
    """The macros of forward.cu."""

    consumers: int
    keys: int
    stages: int
    q_in_registers: bool = False

    def cubin(self, kind: Kind, paged: bool = False) -> Cubin:
        return _build(_FORWARD, kind, self._asdict() | ({"paged": True} if paged else {}))


class Decode(NamedTuple):
    """The macros of decode.cu."""

    warps: int
    stages: int

    def cubin(self, kind: Kind, paged: bool) -> Cubin:
        return _build(_DECODE, kind, {**self._asdict(), "paged": paged})


class Backward(NamedTuple):
    """The macros of backward.cu."""

    gradients: str
    """Of q, k and v: those that it computes."""
    block: int
    stages: int = 2

    def cubin(self, kind: Kind) -> Cubin:
        macros = {f"d{it}": it in self.gradients for it in "qkv"} | self._asdict()
        del macros["gradients"]
        return _build(_BACKWARD, kind, macros)


def forward_tilings(kind: Kind) -> list[Forward]:
    """By rising size of tile. A soft cap leaves too few registers for some."""
    if kind.size == 256:
        return [Forward(2, 80 if kind.capped else 64, 2)]
    of_three = [Forward(3, 128, 3)] if kind.size == 64 and not kind.capped else []
    return [Forward(2, 128, 3, q_in_registers=True), *of_three]


def forward_tiling(
    kind: Kind, heads: int, queries: int, keys: int, masked: bool, multiprocessors: int
) -> Forward:
    """`heads` are those of all sequences, and `keys` the most that a query sees."""

    def cost(tiling: Forward) -> float:
        rows = 64 * tiling.consumers
        tiles = heads * math.ceil(queries / rows) / multiprocessors
        # Under a mask the tiles differ in length, so the last wave is short; but each tile works
        # on the hidden scores along its diagonal.
        waves, span = (max(tiles, 1), keys + 2 * rows) if masked else (math.ceil(tiles), keys)
        return waves * rows * span / _SPEEDS[tiling.consumers]

    return min(forward_tilings(kind), key=cost)


def invariant_tiling(kind: Kind) -> Forward:
    """The one for every call of this kind in the batch-invariant mode."""
    return forward_tilings(kind)[0]


def decode_tiling(kind: Kind, paged: bool) -> Decode:
    """Pages take more instructions to find, which more warps hide."""
    return {64: Decode(8, 4), 128: Decode(12 if paged else 8, 2), 256: Decode(4, 3)}[kind.size]


def backward_passes(kind: Kind, deterministic: bool) -> list[Backward]:
    if kind.size == 256:
        return [Backward("v", 80), Backward("k", 48), Backward("q", 48)]
    block = 128 if kind.size == 64 else 64
    if deterministic or (kind.capped and kind.size == 128):  # That leaves no registers for dq.
        return [Backward("kv", block, 3), Backward("q", 128)]
    return [Backward("qkv", block)]


def _kinds() -> Iterator[Kind]:
    return (Kind(*it) for it in product(DTYPES, SIZES, (False, True)))


def builds_like(kind: Kind, paged: bool) -> list[Cubin]:
    """Every forward build that a call of this kind can come to need, whatever its lengths."""
    tilings = [] if paged else forward_tilings(kind)
    return [*(it.cubin(kind) for it in tilings), decode_tiling(kind, paged).cubin(kind, paged)]


def forward_builds() -> list[Cubin]:
    return [tiling.cubin(kind) for kind in _kinds() for tiling in forward_tilings(kind)]


def unpaged_builds() -> list[Cubin]:
    return [it for kind in _kinds() for it in builds_like(kind, paged=False)]


def paged_builds() -> list[Cubin]:
    invariant = [invariant_tiling(kind).cubin(kind, paged=True) for kind in _kinds()]
    return [it for kind in _kinds() for it in builds_like(kind, paged=True)] + invariant


def backward_builds() -> list[Cubin]:
    both = product(_kinds(), (False, True))
    passes = ((kind, it) for kind, ordered in both for it in backward_passes(kind, ordered))
    return [*dict.fromkeys(it.cubin(kind) for kind, it in passes)]
