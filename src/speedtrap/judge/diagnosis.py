"""Says where an output is wrong, and what is likely to have made it so."""

import re

import torch
from torch import Tensor

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.op import Reference
from speedtrap.judge import rule

_LARGEST = 1 << 26
_SLIGHT = "not found: the errors are small, but no lower precision that was tried gives them"
_UNKNOWN = "terms are missing or wrong, since the errors are too large for rounding"
_TILES = (4, 8, 16, 32, 64, 128, 256)


def wrong_elements(output: Tensor, reference: Reference, peer: rule.Errors, floor: float) -> Tensor:
    """Those that are far off if there are any, and else those that make the rms too large."""
    z, difference = rule.scaled_errors(
        output, reference.value, rule.scale_of(reference), reference.slack
    )
    wrong = rule.misplaced(output, reference.value) | (z > rule.MAX_FACTOR * (peer.largest + floor))
    for looser in (z > rule.RMS_FACTOR * (peer.rms + floor), difference > 0):
        wrong = wrong if wrong.any() else looser
    return wrong


def _band(hit: Tensor, unit: str) -> str | None:
    """Names the indices along one dimension that hold wrong elements, unless nearly all do."""
    indices, size = hit.nonzero().flatten().tolist(), len(hit)
    first, last, count = indices[0], indices[-1], len(indices)
    if count == size or (count > size / 2 and last - first + 1 > count):
        return None
    if count == 1:
        return f"the last {unit}" if last == size - 1 else f"{unit} {first}"
    if last - first + 1 > count:
        return f"{count} of the {size} {unit}s, from {first} to {last}"
    if last < size - 1:
        return f"{unit}s {first} to {last}"
    tile = next((it for it in _TILES if first == size // it * it), None)
    return f"the last {count} {unit}s" + (
        f" (the last tile, if that is {tile} or wider)" if tile else ""
    )


def locate(wrong: Tensor) -> str:
    count, total = int(wrong.sum()), wrong.numel()
    if count == total:
        return "everywhere"
    first = [int(at) for at in torch.unravel_index(wrong.flatten().byte().argmax(), wrong.shape)]
    if count == 1:
        return f"one element, at {first}"
    units = {1: ["element"], 2: ["row", "column"]}.get(wrong.dim())
    units = units or [f"dimension-{dim} slice" for dim in range(wrong.dim())]
    hits = (wrong.movedim(dim, 0).reshape(size, -1).any(1) for dim, size in enumerate(wrong.shape))
    place = " and ".join(filter(None, map(_band, hits, units)))
    if not place and wrong.dim() == 2:  # The two edges of a ragged matrix.
        rows, columns = (wrong.float().mean(dim) > 0.8 for dim in (1, 0))
        if rows[-1] and columns[-1] and not wrong[~rows][:, ~columns].any() and not rows[0]:
            place = f"{_band(rows, 'row')}, and {_band(columns, 'column')}"
    place = f"in {place}" if place else "everywhere" if count > total / 2 else "scattered"
    return f"{place}: {count:,} of {total:,} elements, the first at {first}"


def _of_values(got: Tensor, value: Tensor, wrong: Tensor, where: str) -> str | None:
    bad, right = got[wrong], value[wrong]
    edge = ": check the bounds and the number of blocks" if "last" in where else ""
    if bad.isnan().all() and right.isfinite().all():
        return f"these elements were never written, or come from memory outside an input{edge}"
    if not bad.isfinite().all() and right.isfinite().all():
        return "a value on the way overflows, or memory outside an input is read"
    if not right.isfinite().all():
        return "NaN or infinity in the inputs does not reach the output as it should"
    if not bad.any():
        return f"these elements are zero, so their work is skipped{edge}"
    if (bad == bad[0]).all() and len(bad) > 4 and not (right == right[0]).all():
        return f"the output is the constant {float(bad[0]):.3g}, whatever the inputs"
    square = got.dim() > 1 and got.shape[-1] == got.shape[-2] > 1
    if square and (got.mT - value).norm() < 0.02 * value.norm() < (got - value).norm():
        return "the output is transposed"
    factor = float((bad * right).sum() / right.square().sum())
    if len(bad) > 4 and (bad - factor * right).norm() < 0.02 * (bad - right).norm():
        return f"the output is {factor:.4g} times what it should be"
    return f"the ragged edge is handled wrongly{edge}" if edge else None


def _of_case(case: Case, plain_layout: str) -> str | None:
    """Plainer cases come first, so what sets this one apart is the suspect."""
    if case.distribution == "three-steps":
        return "state is not carried from one call to the next as the problem carries it"
    if case.distribution == "varied-weights":
        return "a parameter that starts as all ones or all zeros is ignored"
    if case.upstream:
        return f"the strides of an upstream gradient are ignored (layout {case.upstream})"
    if case.layout != plain_layout:
        return f"the strides or the offset of an input are ignored (layout {case.layout})"
    if re.search("large|huge|scaled|small|tiny", case.distribution):
        return "it holds only for values of ordinary size"
    if case.distribution.startswith(("plus-", "minus-")):
        return "it holds only for values near zero"
    if case.distribution.endswith("-rows"):
        return "it holds only for rows whose values differ"
    if case.distribution.startswith("signed"):
        return "it holds only for positive inputs"
    return None


def clues(
    output: Tensor, reference: Reference, peer: rule.Errors, floor: float, case: Case, layout: str
) -> dict[str, str]:
    """`where` and `cause`, for the details of a finding."""
    if reference.sample or output.numel() > _LARGEST:
        return {"cause": cause} if (cause := _of_case(case, layout)) else {}
    wrong = wrong_elements(output, reference, peer, floor)
    if not wrong.any():
        return {}
    got, value, where = output.double(), reference.value, locate(wrong)
    causes = [_of_case(case, layout), _of_values(got, value, wrong, where)]
    if case.direction == BACKWARD and not got.any():
        causes = ["the gradient is missing, or is all zeros"]
    elif case.layout == layout and not got[wrong].isfinite().all():
        causes.reverse()
    slight = (got - value)[wrong].norm() < 0.01 * value[wrong].norm()
    return {"where": where, "cause": next(filter(None, causes), _SLIGHT if slight else _UNKNOWN)}
