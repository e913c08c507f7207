"""The arithmetic and the least memory traffic of each part's own code."""

from collections import Counter
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from torch import Tensor

from speedtrap.torch_internals import EagerDispatchMode, is_plain, tree_leaves

_GATHERS = {"embedding", "index", "index_select", "gather"}
"""They read as much of their first input as they return."""
_SCATTERS = {"index_copy_", "index_put_"}
"""They write as much of their first input as their last one holds."""


class _Origin(NamedTuple):
    call: int
    size: int


def is_dense(x: object) -> bool:
    return isinstance(x, Tensor) and is_plain(x)


def _size(x: Tensor) -> int:
    return min(x.nbytes, x.untyped_storage().nbytes())  # A broadcast tensor is read once.


class Traffic(EagerDispatchMode):
    """Counts, for each call of a module, the tensors that cross its border: those that its own ops
    read and did not make, and those that they made and others read. One kernel for all those ops
    would move no others."""

    def __init__(self) -> None:
        super().__init__()
        self.current = 0
        """The number of the innermost call that is running."""
        self.bytes: Counter[int] = Counter()
        self._origins: WeakKeyDictionary[Any, _Origin] = WeakKeyDictionary()
        self._counted: WeakKeyDictionary[Any, set[tuple[int, int]]] = WeakKeyDictionary()

    def read(self, x: Tensor, size: int | None = None) -> None:
        storage = x.untyped_storage()
        origin, counted = self._origins.get(storage), self._counted.setdefault(storage, set())
        if origin and origin.call == self.current:
            return
        crossings = {(self.current, int(x.storage_offset())): _size(x) if size is None else size}
        crossings |= {(origin.call, -1): origin.size} if origin else {}
        for key in crossings.keys() - counted:
            self.bytes[key[0]] += crossings[key]
        counted.update(crossings)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **kwargs or {}), func.overloadpacket.__name__
        if func.is_view or name.startswith(("_unsafe_view", "unsafe_split", "empty", "new_empty")):
            return result
        inputs, outputs = (
            [x for x in tree_leaves(it) if is_dense(x)] for it in ((args, kwargs), result)
        )
        if name in _SCATTERS:
            self.bytes[self.current] += _size(inputs[-1])
            inputs, outputs = inputs[1:], []
        for at, x in enumerate(inputs):
            self.read(x, _size(outputs[0]) if name in _GATHERS and at == 0 else None)
        for x in outputs:
            self._origins[x.untyped_storage()] = _Origin(self.current, _size(x))
        return result
