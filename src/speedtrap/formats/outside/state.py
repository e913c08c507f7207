"""A model's state: the tensors, parameters aside, that it keeps from one call to the next."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.formats.outside.operators import is_float
from speedtrap.torch_internals import BatchNormBase, DropoutBase, buffer_slots, convert_tensors

_DROPOUTS = (DropoutBase, nn.RNNBase, nn.MultiheadAttention)


def _places(model: nn.Module) -> Iterator[tuple[str, dict[str, Any], str]]:
    """The full name, the holder and the key of each buffer and each attribute of its own."""
    for prefix, module in model.named_modules():
        for holder in (buffer_slots(module), vars(module)):
            for key in list(holder):
                if not isinstance(holder[key], dict | set | list):
                    yield f"{prefix}.{key}".lstrip("."), holder, key


def state_of(model: nn.Module) -> dict[str, Tensor]:
    """Those of floats. Counters, such as that of a batch norm, are left out."""
    found: dict[str, Tensor] = {}
    for name, holder, key in _places(model):
        for index, x in enumerate(holder[key] if type(holder[key]) is tuple else [holder[key]]):
            if is_float(x):
                found[f"{name}[{index}]" if index else name] = x
    return found


def cast(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    """Integers stay integers, and complex numbers stay complex."""
    if x.is_complex():
        return x.to(torch.complex128) if dtype == torch.float64 else x
    return x.to(dtype) if dtype and is_float(x) else x


def widen(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Never narrows."""
    return cast(x, dtype) if x.is_complex() or x.itemsize < dtype.itemsize else x


def convert(model: nn.Module, function: Callable[[Tensor], Tensor]) -> nn.Module:
    """Replaces parameters and buffers, and plain tensor attributes too."""
    convert_tensors(model, function)
    for _, holder, key in _places(model):
        if isinstance(x := holder[key], Tensor):
            holder[key] = function(x)
    return model


def move(model: nn.Module, device: str, dtype: torch.dtype | None) -> nn.Module:
    return convert(model.to(device), lambda x: cast(x.to(device), dtype))


def without_dropout(model: nn.Module, batch_statistics: bool) -> None:
    """No two kernels draw the same masks. Training mode stays only where a batch norm needs it."""
    model.train(batch_statistics)
    for module in model.modules():
        if isinstance(module, _DROPOUTS):
            module.eval()


def uses_batch_statistics(model: nn.Module) -> bool:
    norms = any(isinstance(it, BatchNormBase) for it in model.modules())
    return model.training and (norms or any("running_mean" in name for name in state_of(model)))


class Snapshot:
    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._places = [(holder, key, holder[key]) for _, holder, key in _places(model)]
        self._values = {name: (x, x.clone()) for name, x in state_of(model).items()}

    def changed(self) -> tuple[tuple[str, torch.Size], ...]:
        def same(name: str, x: Tensor) -> bool:
            return name in self._values and torch.equal(x, self._values[name][1])

        held = state_of(self._model).items()
        return tuple((name, x.shape) for name, x in held if not same(name, x))

    def restore(self) -> None:
        for holder, key, value in self._places:
            holder[key] = value
        for x, saved in self._values.values():
            x.detach().copy_(saved)


def group_name(name: str) -> str:
    return name.rpartition(".")[2]


def collect(
    model: nn.Module, shapes: Sequence[tuple[str, torch.Size]], device: str
) -> list[Tensor]:
    """The model's counterpart of each named tensor, joined into one for each `group_name`.

    A counterpart has the same name or, failing that, is the next one of the same size. One that
    is absent reads as NaN.
    """
    held = state_of(model)
    unpaired = {name: x for name, x in held.items() if name not in dict(shapes)}
    groups: dict[str, list[Tensor]] = {}
    for name, shape in shapes:
        fitting = [other for other, x in unpaired.items() if x.numel() == shape.numel()]
        fitting.sort(key=lambda other: not other.endswith(name.rpartition("_")[2]))
        x = held[name] if name in held else unpaired.pop(fitting[0]) if fitting else None
        values = torch.full(shape, torch.nan) if x is None else x.detach()
        groups.setdefault(group_name(name), []).append(values.flatten().to(device))
    return [torch.cat(parts) for parts in groups.values()]
