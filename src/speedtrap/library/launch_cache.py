"""The cache of prepared launches."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakSet

from speedtrap.core.errors import LaunchError, Unsupported
from speedtrap.library.codegen import Launch

FirstCall = Callable[[Sequence[Any]], tuple[Launch | None, Any]]
"""Prepares a launch for these arguments and runs it. Returns it, if it may be kept, and its
result."""

_MOST_SHAPES, _MOST_OF_A_SHAPE = 8192, 64
_ALL: "WeakSet[LaunchCache]" = WeakSet()


def _no_launch(*_: Any) -> None:
    return None


class LaunchCache:
    """A launch tests its own arguments, which is quicker than making a key of their signature. So
    the latest launch is tried first, and then those whose first argument has this shape."""

    def __init__(self, first_call: FirstCall) -> None:
        self._first_call = first_call
        self.latest: Launch = _no_launch
        self._by_shape: dict[Any, list[Launch]] = {}
        _ALL.add(self)

    def run(self, *arguments: Any) -> Any:
        try:
            result = self.latest(*arguments)
        except Unsupported:
            result = None
        return self.search(arguments) if result is None else result

    def search(self, arguments: Sequence[Any]) -> Any:
        """The rest of `run`, once `latest` has not taken the arguments."""
        try:
            shape = arguments[0].shape
            known = self._by_shape.get(shape, [])
        except (AttributeError, RuntimeError, TypeError):  # No dense tensor: validation says so.
            shape, known = None, []
        for launch in known:
            try:
                if (result := launch(*arguments)) is not None:
                    self.latest = launch
                    return result
            except Unsupported:  # A kernel in Python may decline values, not only signatures.
                continue
        prepared, result = self._first_call(arguments)
        if result is None:
            raise LaunchError("a kernel refused the launch that was just prepared for it")
        if prepared is not None:
            if len(self._by_shape) >= _MOST_SHAPES:
                self._by_shape.clear()
            self.latest = prepared
            self._by_shape[shape] = [prepared, *known[: _MOST_OF_A_SHAPE - 1]]
        return result

    def clear(self) -> None:
        self.latest, self._by_shape = _no_launch, {}


def forget_launches() -> None:
    """For when something that kernels read as they prepare has changed, such as a tuning table."""
    for cache in [*_ALL]:
        cache.clear()
