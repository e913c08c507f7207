"""An op as PyTorch's dispatcher sees it: `torch.ops.speedtrap.<name>`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from speedtrap.library import autocast
from speedtrap.library.gradients import Gradient
from speedtrap.library.signature import schema_of
from speedtrap.torch_internals import flop_counter_mode

if TYPE_CHECKING:
    from speedtrap.library.operator import Operator

_LIBRARY = torch.library.Library("speedtrap", "FRAGMENT")
_COUNTED: set[str] = set()


def _with_defaults(op: Operator[Any], given: tuple[Any, ...]) -> tuple[Any, ...]:
    """The dispatcher drops trailing arguments that are at their default. The last is `kernel`."""
    return given + (*op.defaults, None)[len(given) :]


@contextmanager
def _no_imports_on_demand() -> Iterator[None]:
    """PyTorch looks a name up before it defines it, and ops/namespace.py would answer that by
    importing modules that need the one which is still being imported."""
    names = vars(torch.ops.speedtrap)
    hook = names.pop("__getattr__")
    try:
        yield
    finally:
        names["__getattr__"] = hook


def register(op: Operator[Any], run: Callable[[str | None, Sequence[Any]], Any]) -> Any:
    """Returns the new operator. `run(kernel, inputs)` is its implementation."""
    # Every op takes any strides, but a compiler must not change those that a result follows.
    strides = torch.Tag.needs_exact_strides if op.laid_out_like else torch.Tag.flexible_layout
    schema = schema_of(op.function, len(op.shapes.outputs), bool(op.laid_out_like))
    with _no_imports_on_demand():
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, strides))
        registered = getattr(torch.ops.speedtrap, op.name).default

    def on_device(*given: Any) -> Any:
        *inputs, kernel = _with_defaults(op, given)
        return run(kernel, inputs)

    def fake(*given: Any) -> Any:
        inputs = _with_defaults(op, given)[:-1]
        results = tuple(it.empty(op.lead(inputs).device) for it in op.validate(inputs))
        return results[0] if len(results) == 1 else results

    for device, key in autocast.KEYS.items():
        _LIBRARY.impl(op.name, on_device, device.upper())
        if rule := type(op).autocast:
            _LIBRARY.impl(op.name, autocast.casting(registered, rule, device), key)
    torch.library.register_fake(registered, fake, lib=_LIBRARY)
    gradient = Gradient(op)
    torch.library.register_autograd(
        registered, gradient.backward, setup_context=gradient.setup_context, lib=_LIBRARY
    )
    count_flops(op)
    return registered


def count_flops(op: Operator[Any]) -> None:
    """Makes `FlopCounterMode` count the op, if the user has imported that.

    A counter copies PyTorch's table of formulas when it is made, which may be before the op was
    first used. So the formula is given to each counter as the op reaches it.
    """
    if op.name in _COUNTED or (mode_class := flop_counter_mode()) is None:
        return
    _COUNTED.add(op.name)
    packet = getattr(torch.ops.speedtrap, op.name)

    def formula(*given: Any, out_val: Any) -> int:
        return 2 * op.multiply_adds(out_val, *_with_defaults(op, given)[:-1])

    def count(mode: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        mode.counter.flop_registry.setdefault(packet, formula)
        return mode.__torch_dispatch__(function, types, args, kwargs)

    torch.library.register_torch_dispatch(packet.default, mode_class, count, lib=_LIBRARY)
