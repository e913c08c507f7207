"""The cases of the attention ops, and their inputs."""

import math
import random
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from speedtrap.core.case import Case
from speedtrap.core.errors import UsageError, unknown
from speedtrap.ops.attention.call import Options
from speedtrap.ops.inputs import Draw, arrange

LAYOUTS = ("bhld", "blhd", "padded", "offset", "stepped")
"""The first two name the order in memory of batch, heads, length and size (d)."""

DISTRIBUTIONS = ("normal", "peaked", "rising", "falling", "negative", "flat")

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PARSERS: dict[str, Callable[[str], Any]] = {
    "causal": lambda text: _BOOLEANS[text.lower()],
    "scale": float,
    "window": int,
    "softcap": float,
    "lengths": lambda text: {"equal": "equal", "mixed": "mixed"}[text],
    "page": int,
}
_WANTED = {
    "causal": "true or false",
    "lengths": "equal or mixed",
    **dict.fromkeys(("scale", "softcap"), "a number"),
    **dict.fromkeys(("window", "page"), "a whole number, one or more"),
}


def parsed_options(given: Mapping[str, Any]) -> dict[str, Any]:
    parsed = {}
    for name, value in given.items():
        if name not in _PARSERS:
            raise unknown("option", name, _PARSERS)
        try:
            parsed[name] = _PARSERS[name](str(value))
        except (KeyError, ValueError):
            raise UsageError(f"{name} must be {_WANTED[name]}, not {value!r}") from None
    options_of(parsed).check()
    if parsed.get("page", 1) < 1:
        raise UsageError(f"page must be {_WANTED['page']}, not {parsed['page']}")
    return parsed


def options_of(given: Mapping[str, Any]) -> Options:
    return Options(**{name: given[name] for name in Options._fields if name in given})


class Lengths(NamedTuple):
    queries: list[int]
    keys: list[int]


def lengths_of(case: Case, packed: bool = False) -> Lengths:
    """With `lengths=mixed`, the first sequence is the longest, the second a little shorter and the
    third empty. They follow from the shape and not from the seed, so that the work does too."""
    batch, queries, keys = case.sizes("batch", "queries", "keys")
    if case.options.get("lengths") != "mixed":
        return Lengths([queries] * batch, [keys] * batch)
    draw = random.Random(f"{batch} {queries} {keys}")
    shares = [1, 0.93, 0, *(draw.random() for _ in range(batch))][:batch] if batch > 1 else [0.7]
    of_queries = [int(queries * it) if packed else queries for it in shares[:batch]]
    if packed and queries != keys and batch > 2:
        of_queries[2] = min(queries, 3)  # They have no key.
    return Lengths(of_queries, [int(keys * it) for it in shares[:batch]])


class Seen(NamedTuple):
    """For one head, over all sequences."""

    queries: int
    keys: int
    pairs: int


def seen(case: Case, packed: bool = False) -> Seen:
    before, after = options_of(case.options).reach(sum(case.sizes("queries", "keys")))
    total = np.zeros(3, dtype=np.int64)
    for (queries, keys), count in Counter(zip(*lengths_of(case, packed), strict=True)).items():
        places = np.arange(keys - queries, keys)
        low, high = (places - before).clip(0, keys), (places + after + 1).clip(0, keys)
        total += count * np.array([queries, keys - low[0] if queries else 0, (high - low).sum()])
    return Seen(*map(int, total))


def make_qkv(case: Case, draw: Draw) -> tuple[Tensor, Tensor, Tensor]:
    """Contiguous, as (batch, heads, length, size). Scores have a deviation of about 1, unless the
    distribution says otherwise."""
    if (kind := case.distribution) not in DISTRIBUTIONS:
        raise unknown("distribution", kind, DISTRIBUTIONS)
    batch, heads, key_heads, queries, keys, size = case.shape.values()
    # A few keys then take most of each row, and a key too many or too few is a gross error.
    q = draw.normal((batch, heads, queries, size), {"peaked": 6, "flat": 0}.get(kind, 1))
    k, v = (draw.normal((batch, key_heads, keys, size)) for _ in range(2))
    if size and kind in ("rising", "falling", "negative"):
        # The first column adds to every score. A ramp moves a running maximum in each block of
        # keys; scores far below 0 show a maximum that starts at 0, or padding that scores 0.
        ends = {"rising": (0, 96), "falling": (96, 0), "negative": (-128, -128)}[kind]
        q[..., 0], k[..., 0] = math.sqrt(size), torch.linspace(*ends, keys, device=k.device)
    return q, k, v


def laid_out(x: Tensor, layout: str) -> Tensor:
    if layout not in LAYOUTS:
        raise unknown("layout", layout, LAYOUTS)
    if layout == "blhd":
        return x.transpose(-3, -2).contiguous().transpose(-3, -2)
    return x if layout == "bhld" else arrange(x, layout)


_SHAPES = [
    *[(0, 2, 2, 8, 8, 64), (2, 2, 2, 0, 8, 64), (2, 2, 1, 40, 0, 64), (1, 1, 1, 1, 1, 8)],
    *[(2, 3, 3, 1, 77, 64), (2, 8, 2, 3, 300, 128), (1, 10, 2, 7, 130, 256), (2, 2, 2, 17, 17, 16)],
    *[(1, 2, 2, 128, 128, 128), (2, 2, 1, 193, 193, 64), (1, 4, 2, 129, 385, 96)],
    *[(1, 2, 2, 300, 70, 128), (1, 2, 1, 161, 161, 256), (1, 1, 1, 65, 257, 136)],
]
_GPU_SHAPES = [
    *[(3, 24, 8, 1000, 1000, 128), (2, 40, 40, 777, 1203, 64), (2, 18, 6, 900, 900, 256)],
    *[(1, 2, 2, 4200, 4200, 64), (1, 2, 1, 4100, 4100, 128), (300, 4, 2, 1, 90, 128)],
    *[(1, 32, 8, 1, 9001, 128), (1, 8, 1, 2, 70001, 64), (5, 6, 2, 1, 3000, 256)],
]
_OPTIONS: list[dict[str, Any]] = [
    {"causal": True, "window": 1},
    {"causal": True, "window": 150},
    {"window": 33},
    {"scale": 0.3},
    {"lengths": "mixed"},
    {"lengths": "mixed", "causal": True},
    {"lengths": "mixed", "causal": True, "window": 70, "softcap": 3.0},
]


def check_cases(case: Callable[..., Case], dtype: str, device: str) -> list[Case]:
    """`case` is the op's method of that name."""
    shapes = _SHAPES + _GPU_SHAPES * (device == "cuda")
    found = [
        case(it, dtype, options=options) for it in shapes for options in ({}, {"causal": True})
    ]
    for shape in ((4, 2, 1, 300, 300, 64), (4, 4, 2, 2, 500, 128), (4, 1, 1, 150, 410, 256)):
        found += [case(shape, dtype, options=it) for it in _OPTIONS]
        found.append(case(shape, dtype, distribution="peaked", options={"softcap": 5.0}))
    for shape in ((2, 2, 1, 140, 600, 128), (2, 4, 2, 1, 700, 64)):
        found += [case(shape, dtype, distribution=it) for it in DISTRIBUTIONS[1:]]
        found.append(case(shape, dtype, distribution="peaked", options={"causal": True}))
        found += [case(shape, dtype, layout=it) for it in LAYOUTS[1:]]
    mixed = {"lengths": "mixed", "causal": True}
    return found + [case((9, 16, 4, 700, 700, 128), dtype, options=mixed)] * (device == "cuda")
