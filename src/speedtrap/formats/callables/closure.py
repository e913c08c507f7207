"""A function as a module, so that the weights it closes over are moved, cast and differentiated."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import nn

from speedtrap.core.errors import UsageError
from speedtrap.formats.callables import pickling


def as_function(x: Any) -> Callable[..., Any]:
    is_autograd = isinstance(x, type) and issubclass(x, torch.autograd.Function)
    function: Callable[..., Any] = x.apply if is_autograd else x
    return function


class Closure(nn.Module):
    def __init__(self, function: Callable[..., Any], captured: list[Any]) -> None:
        super().__init__()
        self._function = [as_function(function)]
        modules = [it for it in captured if isinstance(it, nn.Module)]
        inner = {id(part) for it in modules for part in [*it.modules()][1:]}
        inner |= {id(part) for it in modules for part in it.parameters()}
        outermost = [it for it in captured if id(it) not in inner]
        self.layers = nn.ModuleList(it for it in outermost if isinstance(it, nn.Module))
        self.weights = nn.ParameterList(it for it in outermost if isinstance(it, nn.Parameter))

    def forward(self, *inputs: Any) -> Any:
        return self._function[0](*inputs)

    def __deepcopy__(self, memo: dict[int, Any]) -> nn.Module:
        has_weights = len(self.layers) or len(self.weights)
        return copier(self._function[0])() if has_weights else Closure(self._function[0], [])


def copier(function: Any) -> Callable[[], nn.Module]:
    """Makes modules of it, each with weights of its own. A function that has none, or cannot be
    copied, is used as it is. It is pickled only once, since that looks through all of sys.modules.
    """
    if isinstance(function, nn.Module):
        return partial(deepcopy, function)
    with suppress(UsageError):
        content = pickling.dumps(function, "", function).content
        if pickling.loads(content)[1]:
            return lambda: Closure(*pickling.loads(content))
    return lambda: Closure(function, [])
