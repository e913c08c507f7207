"""The cache of prepared launches."""

from collections.abc import Callable, Sequence
from typing import Any

from speedtrap.core.errors import LaunchError, Unsupported
from speedtrap.library.codegen import Launch
from speedtrap.library.invariance import MODE

FirstCall = Callable[[Sequence[Any]], tuple[Launch | None, Any]]
"""Prepares a launch for these arguments and runs it. Returns it, if it may be kept, and its
result."""

_MOST_SHAPES, _MOST_OF_A_SHAPE = 8192, 64


def _no_launch(*_: Any) -> None:
    return None


class LaunchCache:
    """A launch tests its own arguments, which is quicker than making a key of their signature. So
    the latest launch is tried first, and then those whose first argument has this shape.

    It does not test the mode. Each mode has its own launches, and a switch forgets the latest.
    """

    def __init__(self, first_call: FirstCall) -> None:
        self._first_call = first_call
        self.latest: Launch = _no_launch
        self._by_mode: tuple[dict[Any, list[Launch]], ...] = ({}, {})
        MODE.watch(self)

    def run(self, *arguments: Any) -> Any:
        try:
            result = self.latest(*arguments)
        except Unsupported:
            result = None
        return self.search(arguments) if result is None else result

    def search(self, arguments: Sequence[Any]) -> Any:
        """The rest of `run`, once `latest` has not taken the arguments."""
        switches, by_shape = MODE.switches, self._by_mode[MODE.batch_invariant]
        try:
            shape = arguments[0].shape
            known = by_shape.get(shape, [])
        except (AttributeError, RuntimeError, TypeError):  # No dense tensor: validation says so.
            shape, known = None, []
        for launch in known:
            try:
                if (result := launch(*arguments)) is not None:
                    if switches == MODE.switches:
                        self.latest = launch
                    return result
            except Unsupported:  # A kernel in Python may decline values, not only signatures.
                continue
        prepared, result = self._first_call(arguments)
        if result is None:
            raise LaunchError("a kernel refused the launch that was just prepared for it")
        if prepared is not None and switches == MODE.switches:
            self.latest = prepared
            if len(by_shape) >= _MOST_SHAPES:
                by_shape.clear()
            by_shape[shape] = [prepared, *known[: _MOST_OF_A_SHAPE - 1]]
        return result

    def forget_latest(self) -> None:
        self.latest = _no_launch

    def clear(self) -> None:
        self.latest, self._by_mode = _no_launch, ({}, {})


def forget_launches() -> None:
    """For when something that kernels read as they prepare has changed, such as a tuning table."""
    for cache in MODE.caches():
        cache.clear()
