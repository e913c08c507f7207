"""The stronger inputs of an outside problem: what each does to the random numbers it draws."""

from dataclasses import dataclass

from torch import Tensor

from speedtrap.core.errors import unknown

GIVEN, SIGNED, STEPS, VARIED = "given", "signed", "three-steps", "varied-weights"
_CONSTANT = 0.5
"""Like the offsets it is a power of two, so that an honest mean of equal values is exact."""


@dataclass(frozen=True)
class Change:
    text: str
    """Completes "it broke on"."""
    factor: float = 1
    offset: float = 0
    rows: tuple[float, ...] = ()
    """The values of the rows that are made constant."""

    def apply(self, x: Tensor) -> None:
        if self.factor != 1:
            x.mul_(self.factor)
        if self.offset:
            x.add_(self.offset)
        if self.rows and x.dim() > 1 and x.is_contiguous():
            rows = x.view(-1, x.shape[-1])
            for at, value in enumerate(self.rows):
                rows[1 + 2 * at :: 7] = value
            if x.dim() > 2 and len(x) > 1:  # For a norm over more than the last dimension.
                x[-1] = self.rows[-1]


def _scaled(factor: float) -> Change:
    size = f"{factor:,g} times as large" if factor > 1 else f"{1 / factor:,.0f} times smaller"
    return Change(f"values {size}", factor=factor)


def _shifted(offset: int) -> Change:
    return Change(f"values with a common offset of {offset:+,}", offset=offset)


CHANGES = {
    GIVEN: Change("the problem's own inputs"),
    SIGNED: Change("values of both signs"),
    VARIED: Change("parameters that are not all ones or all zeros"),
    STEPS: Change("three calls in a row"),
    "large": _scaled(32),
    "larger": _scaled(2**9),
    "huge": _scaled(2**13),
    "scaled": _scaled(8),
    "small": _scaled(2**-10),
    "tiny": _scaled(2**-20),
    **{f"plus-{2**power}": _shifted(2**power) for power in (7, 10, 17)},
    **{f"minus-{2**power}": _shifted(-(2**power)) for power in (7, 14, 17)},
    "constant-rows": Change(f"rows that are all {_CONSTANT}", rows=(_CONSTANT,)),
    "zero-rows": Change(f"rows that are all 0 or all {_CONSTANT}", rows=(_CONSTANT, 0)),
}


def parse(distribution: str) -> tuple[list[str], int | None]:
    """The names in `signed+large`; and the one input that `signed:1` changes."""
    names, _, only = distribution.partition(":")
    for name in set(names.split("+")) - CHANGES.keys():
        raise unknown("distribution", name, CHANGES)
    if only and not only.isdecimal():
        raise unknown("distribution", distribution, [f"{names}:0"])
    return names.split("+"), int(only) if only else None


def describe(distribution: str) -> str:
    names, only = parse(distribution)
    return CHANGES[names[-1]].text + ("" if only is None else f" in input {only}")


def series(dtype: str, signed: bool) -> list[list[str]]:
    """Each goes from strong to mild, and gives the first case that a problem can be judged on."""
    scales = [
        ["large", "scaled"][dtype == "fp16" :],
        ["huge", "larger"],
        ["tiny", "small"][dtype == "fp16" :],
    ]
    offsets = [
        ["plus-131072", "plus-1024", "plus-128"],
        ["minus-131072", "minus-16384", "minus-128"],
    ]
    return [
        *([f"{SIGNED}+{it}" if signed else it for it in names] for names in scales),
        *(names[dtype == "fp16" :] for names in offsets),
        ["zero-rows", "constant-rows"],
    ]
