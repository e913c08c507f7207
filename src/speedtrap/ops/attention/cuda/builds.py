"""The builds of the attention kernels, and which of them a call gets."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import NamedTuple

from speedtrap.toolchains.nvrtc import HOPPER, Cubin, CubinFamily

SIZES = (64, 128, 256)
DTYPES = ("bf16", "fp16")

_FORWARD, _DECODE, _BACKWARD = (
    CubinFamily(Path(__file__).with_name(f"{it}.cu")) for it in ("forward", "decode", "backward")
)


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
    stages: int = 2
    q_in_registers: bool = False
    take_turns: bool = True
    polynomial: int = 0
    overlap: bool = True

    def cubin(self, kind: Kind) -> Cubin:
        return _build(_FORWARD, kind, self._asdict())


class Decode(NamedTuple):
    """The macros of decode.cu."""

    warps: int
    stages: int
    hints: int = 0

    def cubin(self, kind: Kind, paged: bool) -> Cubin:
        return _build(_DECODE, kind, {**self._asdict(), "paged": paged})


class Backward(NamedTuple):
    """The macros of backward.cu."""

    gradients: str
    """Of q, k and v: those that it computes."""
    block: int
    stages: int = 2
    in_registers: int = 0
    take_turns: int = 0
    consumers: int = 2
    dq_by_tma: bool = False

    def cubin(self, kind: Kind) -> Cubin:
        macros = {f"d{it}": it in self.gradients for it in "qkv"} | self._asdict()
        del macros["gradients"]
        return _build(_BACKWARD, kind, macros)


def forward_tiling(kind: Kind, queries: int, keys: int, masked: bool) -> Forward:
    return {64: Forward(2, 128), 128: Forward(2, 128), 256: Forward(2, 80)}[kind.size]


def decode_tiling(kind: Kind) -> Decode:
    return {64: Decode(8, 4), 128: Decode(8, 2), 256: Decode(4, 3)}[kind.size]


def backward_passes(kind: Kind, deterministic: bool) -> list[Backward]:
    if kind.size == 256:
        return [Backward("v", 80), Backward("k", 48), Backward("q", 48)]
    block = 128 if kind.size == 64 else 64
    if deterministic:
        return [Backward("kv", block, 3), Backward("q", 128)]
    return [Backward("qkv", block)]


def _kinds() -> Iterator[Kind]:
    return (Kind(*it) for it in product(DTYPES, SIZES, (False, True)))


def forward_tilings(kind: Kind) -> list[Forward]:
    lengths = product((1, 1 << 20), (False, True))
    return [*dict.fromkeys(forward_tiling(kind, it, it, masked) for it, masked in lengths)]


def builds_like(kind: Kind, paged: bool) -> list[Cubin]:
    """Every forward build that a call of this kind can come to need, whatever its lengths."""
    tilings = [] if paged else forward_tilings(kind)
    return [*(it.cubin(kind) for it in tilings), decode_tiling(kind).cubin(kind, paged)]


def forward_builds() -> list[Cubin]:
    return [tiling.cubin(kind) for kind in _kinds() for tiling in forward_tilings(kind)]


def unpaged_builds() -> list[Cubin]:
    return forward_builds() + [decode_tiling(it).cubin(it, paged=False) for it in _kinds()]


def paged_builds() -> list[Cubin]:
    return [decode_tiling(it).cubin(it, paged=True) for it in _kinds()]


def backward_builds() -> list[Cubin]:
    both = product(_kinds(), (False, True))
    passes = ((kind, it) for kind, ordered in both for it in backward_passes(kind, ordered))
    return [*dict.fromkeys(it.cubin(kind) for kind, it in passes)]


def all_builds() -> list[Cubin]:
    """Those of `attention`, its gradients included."""
    return unpaged_builds() + backward_builds()
