"""One call of a module, as a function of tensors alone: its arguments, then its weights."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from torch import Tensor, nn

from speedtrap.models.layer import original_class

_LITERALS = (type(None), bool, int, float, str)


@cache
def _parameters_of(forward: Callable[..., Any]) -> list[str]:
    return [*inspect.signature(forward).parameters][1:]


class Call:
    def __init__(self, module: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.module, self.kind = module, original_class(module)
        self.inputs: dict[str, Tensor] = {}
        self.obstacle: str | None = None
        """Why it is not such a function."""
        named = [*_parameters_of(self.kind.forward)]
        named += [f"argument_{at}" for at in range(len(named), len(args))]
        self.args = self._code(tuple(args), "", named)
        self.kwargs = ", ".join(f"{key!r}: {self._code(it, key)}" for key, it in kwargs.items())
        """Both as Python code, with the names of `inputs` in the place of tensors."""
        self.weights: dict[str, Tensor] = dict(module.named_parameters()) | dict(
            module.named_buffers()
        )

    def _code(self, value: Any, name: str, names_of_items: Sequence[str] = ()) -> str:
        if isinstance(value, Tensor):
            self.inputs[name := self.free_name(name)] = value
            return name
        if type(value) in (tuple, list):
            names = names_of_items or [f"{name}_{at}" for at in range(len(value))]
            items = "".join(
                f"{self._code(*it)}, " for it in zip(value, names, strict=False)
            ).rstrip()
            return f"({items})" if type(value) is tuple else f"[{items}]"
        if type(value) not in _LITERALS:
            self.obstacle = f"its argument {name} is a {type(value).__name__}"
            return type(value).__name__
        is_nameless = isinstance(value, float) and not math.isfinite(value)
        return f"float('{value}')" if is_nameless else repr(value)

    def free_name(self, wanted: str, taken: Sequence[str] = ()) -> str:
        """An identifier that no input has, and that the code of a problem does not use."""
        name = re.sub(r"\W|^(?=\d)", "_", wanted)
        while name in self.inputs or name in (*taken, "torch", "float", "MODULE"):
            name += "_"
        return name

    @property
    def tensors(self) -> list[Tensor]:
        return [*self.inputs.values(), *self.weights.values()]

    @property
    def signature(self) -> tuple[Any, ...]:
        """Equal for calls that differ only in their values."""
        forms = tuple((x.shape, x.stride(), x.dtype, x.device) for x in self.tensors)
        return self.kind, self.args, self.kwargs, forms, self.module.training

    @property
    def shapes(self) -> str:
        """Those of the first input and, in a single layer, of its first weight."""
        own = [*self.module.parameters(recurse=False)]
        shown = [*self.inputs.values()][:1] + own[:1]
        return ", ".join("x".join(map(str, x.shape)) or "scalar" for x in shown)
