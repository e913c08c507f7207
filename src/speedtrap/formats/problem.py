"""`speedtrap.Problem`: a PyTorch function, its inputs and their sizes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product
from numbers import Integral
from typing import Any

from speedtrap.core.errors import UsageError

Size = dict[str, Any]


def _values(given: Any) -> list[Any]:
    """A tuple or a string is one value."""
    several = isinstance(given, Iterable) and not isinstance(given, str | tuple | Mapping)
    return [int(it) if _is_whole(it) else it for it in (given if several else [given])]


def _is_whole(x: object) -> bool:
    return isinstance(x, Integral) and not isinstance(x, bool)


def _listed(sizes: Any) -> list[Size]:
    tables = [sizes] if isinstance(sizes, Mapping) else sizes
    if not isinstance(tables, Sequence) or not all(isinstance(it, Mapping) for it in tables):
        raise UsageError(f"sizes must be a dict or a list of dicts, not {sizes!r}")
    listed: list[Size] = []
    for table in tables:
        if not all(isinstance(name, str) and name.isidentifier() for name in table):
            raise UsageError(f"sizes must be named as the arguments of inputs are, not {[*table]}")
        if table.keys() != tables[0].keys():
            raise UsageError(f"each dict of sizes must have {[*tables[0]]}, but one has {[*table]}")
        for values in product(*(_values(table[name]) for name in tables[0])):
            size = dict(zip(tables[0], values, strict=True))
            listed += [size] * (size not in listed)
    if not listed:
        raise UsageError("sizes has an empty list, so there is nothing to try")
    return listed


class Problem:
    """What a kernel must compute, for `check`, `bench` and `assert_correct`.

    `reference` is a function or a module in plain PyTorch. `inputs(**size)` returns its arguments;
    the judge sets the seed, the default device and the default dtype around that call. `sizes` maps
    each name to a value or a list of values, of which all combinations are taken; or it is a list
    of such dicts. `flops(**size)` gives the work of one call. Where several answers are right,
    `accept(inputs, outputs)` says whether `outputs` is one.
    """

    def __init__(
        self,
        reference: Callable[..., Any],
        inputs: Callable[..., Any],
        *,
        sizes: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        flops: Callable[..., float] | None = None,
        accept: Callable[[Any, Any], bool] | None = None,
        name: str | None = None,
    ) -> None:
        optional = {key: it for key, it in (("flops", flops), ("accept", accept)) if it is not None}
        for role, given in {"reference": reference, "inputs": inputs, **optional}.items():
            if not callable(given):
                raise UsageError(f"{role} must be a function, not {type(given).__name__}")
        self.reference, self.inputs, self.flops, self.accept = reference, inputs, flops, accept
        self.sizes = _listed({} if sizes is None else sizes)
        self.name = name or name_of(reference, unnamed="problem")

    def __repr__(self) -> str:
        return f"Problem({self.name}, sizes={self.sizes})"


def name_of(function: Any, unnamed: str) -> str:
    if getattr(function, "__name__", "") in ("apply", "forward") and hasattr(function, "__self__"):
        function = function.__self__
    function = getattr(function, "func", function)  # Of a partial.
    name: str = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() else unnamed
