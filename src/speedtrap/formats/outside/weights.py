"""Gives a solution's model the weights of the problem's, whatever order it creates them in."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from speedtrap.core.errors import Unavailable
from speedtrap.formats.outside.operators import is_float
from speedtrap.formats.outside.state import state_of

_SAMPLE = 1 << 16
_LEAST_CORRELATION = 0.6
"""Normal and uniform draws from one seed are unrelated, yet correlate by about 0.36."""

Blank = tuple[float, int]
"""The value and the size of a parameter that is all zeros or all ones."""


def _tensors(model: nn.Module) -> dict[str, Tensor]:
    parameters = {name: x.detach() for name, x in model.named_parameters() if is_float(x)}
    return parameters | state_of(model)


def _constant(x: Tensor) -> bool:
    return x.numel() > 1 and bool(x.min() == x.max())


def _derived(own: Tensor, theirs: Tensor) -> bool:
    """Whether the solution drew the same numbers, and then cast, scaled or rearranged them."""
    if own.numel() < 16 or _constant(own) or _constant(theirs):
        return torch.equal(own.cpu().float(), theirs.cpu().float()) or (
            _constant(theirs) and _constant(own)
        )
    x, y = (it.flatten()[:_SAMPLE].cpu().double() for it in (own, theirs))
    if torch.corrcoef(torch.stack([x, y]))[0, 1].abs() > min(
        0.95, max(_LEAST_CORRELATION, 8 / len(x) ** 0.5)
    ):
        return True
    # The extremes alone would not do: draws that overlap in the seed's stream often share them.
    sums = [float(it.sum(dtype=torch.float64)) for it in (own, theirs.to(own.dtype))]
    return math.isclose(*sums, abs_tol=1e-9 * float(y.abs().max())) and all(
        float(f(own)) == float(f(theirs.to(own.dtype))) for f in (torch.min, torch.max)
    )


def share_weights(problem: nn.Module, solution: nn.Module) -> None:
    """Both were built from one seed, which mostly suffices. Where it did not, each tensor is
    copied to the one of the same name or else to the next of the same shape."""
    theirs, own = _tensors(problem), _tensors(solution)
    unpaired = {name: x for name, x in own.items() if name not in theirs}
    for name, source in theirs.items():
        fitting = [other for other, x in unpaired.items() if x.shape == source.shape]
        if name in own:
            target = own[name]
        elif match := next((it for it in fitting if _derived(unpaired[it], source)), None):
            target = unpaired.pop(match)
        elif (
            fitting
            and not _constant(source)
            and not any(
                x.numel() == source.numel() and _derived(x, source.reshape(x.shape))
                for x in unpaired.values()
            )
        ):
            ranked = sorted(fitting, key=lambda other: _constant(unpaired[other]))
            target = unpaired.pop(ranked[0])
        else:
            continue
        if target.shape == source.shape and not _derived(target, source):
            target.copy_(source)


def counterparts(model: nn.Module, wanted: Sequence[tuple[str, torch.Size]]) -> list[Tensor]:
    """For each of the problem's weights, the model's of that name, or its next of that shape."""
    held: dict[str, Tensor] = {**dict(model.named_parameters()), **state_of(model)}
    unpaired, found = {name: x for name, x in held.items() if name not in dict(wanted)}, []
    for name, shape in wanted:
        fitting = [other for other, x in unpaired.items() if x.shape == shape]
        fitting.sort(key=lambda other: other.rpartition(".")[2] != name.rpartition(".")[2])
        if name in held and held[name].shape == shape:
            found.append(held[name])
        elif fitting:
            found.append(unpaired.pop(fitting[0]))
        else:
            lack = f"it has no weight like the problem's `{name}`, of shape {[*shape]}"
            raise Unavailable(f"its gradients cannot be compared: {lack}")
    return found


def _blank(x: Tensor) -> Blank | None:
    has_values = x.numel() and not x.is_meta  # `from_pretrained` builds on the meta device.
    value = float(x.flatten()[0]) if has_values and is_float(x) else None
    return (value, x.numel()) if value in (0, 1) and bool((x == value).all()) else None


def blanks_of(model: nn.Module) -> frozenset[Blank]:
    """A kernel that ignores such parameters, as those of a fresh norm layer, seems right."""
    return frozenset(filter(None, (_blank(x.detach()) for x in model.parameters())))


def _vary(x: Tensor, blanks: frozenset[Blank]) -> Tensor:
    """The values depend on the blank alone, so that two models agree with no pairing."""
    if (blank := _blank(x.detach())) in blanks and blank:
        generator = torch.Generator().manual_seed(2 * blank[1] + int(blank[0]))
        x.detach().add_(torch.randn(x.shape, generator=generator, device="cpu").to(x) / 4)
    return x


@contextmanager
def varying(blanks: frozenset[Blank]) -> Iterator[None]:
    """While a model is built, so that what it derives from its layers is varied too."""
    ones, zeros = nn.init.ones_, nn.init.zeros_
    nn.init.ones_ = lambda tensor: _vary(ones(tensor), blanks)
    nn.init.zeros_ = lambda tensor: _vary(zeros(tensor), blanks)
    try:
        yield
    finally:
        nn.init.ones_, nn.init.zeros_ = ones, zeros


def vary_the_rest(model: nn.Module, blanks: frozenset[Blank]) -> None:
    for x in model.parameters() if blanks else ():
        _vary(x, blanks)
