"""Sees each call of a model's modules, without hooks, which keep a layer from being fused."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

from torch import nn

Around = Callable[[nn.Module, tuple[Any, ...], dict[str, Any]], AbstractContextManager[Any]]


@contextmanager
def around_each_call(model: nn.Module, around: Around) -> Iterator[None]:
    """In this thread, each call of the model or of a module in it runs inside `around`."""
    watched, thread, plain = {*map(id, model.modules())}, threading.get_ident(), nn.Module.__call__

    def call(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        if id(module) not in watched or threading.get_ident() != thread:
            return plain(module, *args, **kwargs)
        with around(module, args, kwargs):
            return plain(module, *args, **kwargs)

    with patch.object(nn.Module, "__call__", call):
        yield
