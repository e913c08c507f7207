"""The mode in which a row's result does not depend on what it is batched with."""

from contextlib import ContextDecorator
from threading import RLock
from typing import Any
from weakref import WeakSet


class Mode:
    """It belongs to the process, as PyTorch's deterministic mode does: autograd computes a
    checkpointed forward pass again in a thread of its own, and must get the same bits."""

    def __init__(self) -> None:
        self.batch_invariant = False
        self.switches = 0
        """Tells whether another thread has changed the mode in the meantime."""
        self._depth, self._lock = 0, RLock()
        self._caches: WeakSet[Any] = WeakSet()

    def watch(self, cache: Any) -> None:
        """Has `cache.forget_latest()` called at each switch."""
        with self._lock:
            self._caches.add(cache)

    def caches(self) -> list[Any]:
        with self._lock:
            return [*self._caches]

    def nest(self, step: int) -> None:
        with self._lock:
            self._depth += step
            if self.batch_invariant != (self._depth > 0):
                self.batch_invariant, self.switches = self._depth > 0, self.switches + 1
                for cache in self.caches():
                    cache.forget_latest()


MODE = Mode()


class batch_invariant(ContextDecorator):
    """`with speedtrap.batch_invariant():` gives a row the same bits whatever it is batched with,
    in the products, norms, softmax and attention. It is a decorator too.

    The mode is on in every thread of this process for as long as any thread is inside. A CUDA
    graph replays in the mode that it was captured in.
    """

    def __enter__(self) -> None:
        MODE.nest(1)

    def __exit__(self, *exception: object) -> None:
        MODE.nest(-1)
