"""The builds of the attention kernels, and which of them a call gets."""

from pathlib import Path
from typing import NamedTuple

from speedtrap.toolchains.nvrtc import Cubin, CubinFamily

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


def _build(family: CubinFamily, kind: Kind, tiling: NamedTuple, **more: object) -> Cubin:
    macros = {**kind._asdict(), **tiling._asdict(), **more}
    return family.get("90a", **{name.upper(): value for name, value in macros.items()})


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
        return _build(_FORWARD, kind, self)


class Decode(NamedTuple):
    """The macros of decode.cu."""

    warps: int
    stages: int

    def cubin(self, kind: Kind, paged: bool) -> Cubin:
        return _build(_DECODE, kind, self, paged=paged)


class Backward(NamedTuple):
    """The macros of backward.cu."""

    dq: bool
    dk: bool
    dv: bool
    block: int
    stages: int = 2
    in_registers: int = 0
    take_turns: int = 0
    consumers: int = 2
    dq_by_tma: bool = False

    def cubin(self, kind: Kind) -> Cubin:
        return _build(_BACKWARD, kind, self)


def forward_tiling(kind: Kind, queries: int, keys: int, masked: bool) -> Forward:
    return {64: Forward(2, 128), 128: Forward(2, 128), 256: Forward(2, 80)}[kind.size]


def decode_tiling(kind: Kind) -> Decode:
    return {64: Decode(8, 4), 128: Decode(8, 3), 256: Decode(4, 3)}[kind.size]


def backward_passes(kind: Kind, deterministic: bool) -> list[Backward]:
    if kind.size == 256:
        return [Backward(0, 0, 1, 80), Backward(0, 1, 0, 48), Backward(1, 0, 0, 48)]
    block = 128 if kind.size == 64 else 64
    if deterministic:
        return [Backward(0, 1, 1, block, 3), Backward(1, 0, 0, 128)]
    return [Backward(1, 1, 1, block)]


def unpaged_builds() -> list[Cubin]:
    return []


def backward_builds() -> list[Cubin]:
    return []


forward_builds = paged_builds = unpaged_builds
