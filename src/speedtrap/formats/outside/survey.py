"""What one run of a problem's own code shows about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.core.dtypes import FULL_PRECISION, lowest_class
from speedtrap.formats.outside.operators import (
    PRODUCTS,
    SELECTIONS,
    SOFTMAX,
    Operators,
    first_tensor,
    is_float,
    name_of,
    step_argument,
    tensors_of,
    terms,
)
from speedtrap.formats.outside.state import Snapshot, state_of
from speedtrap.formats.outside.weights import Blank, blanks_of
from speedtrap.formats.results import leaves
from speedtrap.formats.switches import fp32_class
from speedtrap.torch_internals import mutates_arguments

_MULTIPLYING = ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "convolution")
_OVERWRITING = ("copy", "fill", "zero")


@dataclass(frozen=True)
class Survey:
    flops: int
    """Those of its products and convolutions."""
    bytes: int
    """Those of the inputs that it reads, its parameters and its outputs."""
    inputs: int
    """How many tensors it takes."""
    reduction: int
    """The length of its longest sum."""
    random: bool
    state: tuple[tuple[str, torch.Size], ...]
    """The buffers and attributes that a call changes."""
    remembers: bool
    """Whether that state can change a later output. Batch statistics do not."""
    lends: bool
    """Whether an output lies in that state, so that the next call overwrites it."""
    writable: frozenset[int]
    """The input tensors that it changes, or never reads: the buffers for its outputs."""
    changed: tuple[int, ...]
    """Only those that it changes."""
    returns: bool
    """Whether it returns any tensor."""
    blanks: frozenset[Blank]
    largest_input: int
    """In elements."""
    products: int
    """How many products it runs."""
    precision: str
    """The class in which PyTorch runs those, under the problem's own settings."""
    half: torch.dtype | None
    """The dtype of its 16-bit inputs or weights, if it has any."""
    has_softmax: bool
    """Whether a softmax or an exponential follows a product, as in attention."""
    selects: bool
    """Whether it uses the indices that `argmax`, `topk` or their kin return."""


def _storage(x: Tensor) -> int:
    return x.untyped_storage().data_ptr()


class _Watcher(Operators):
    def __init__(self) -> None:
        super().__init__()
        self.flops, self.reduction = 0, 1
        self.read: set[int] = set()
        self.written: set[int] = set()
        self.products, self.precision, self.has_softmax = 0, FULL_PRECISION, False
        self.indices: list[Tensor] = []
        """Held, so that no other tensor gets their memory."""

    def _count_product(self, name: str, args: Any) -> None:
        self.products += 1
        if (x := tensors_of(args)[0]).dtype == torch.float32 and "attention" not in name:
            kind = "conv" if name == "convolution" else "rnn" if "rnn" in name else "matmul"
            self.precision = lowest_class(self.precision, fp32_class(kind, x.device.type))

    def run(self, func: Any, args: Any, kwargs: Any) -> Any:
        name = name_of(func)
        self.read |= {*map(_storage, tensors_of(args[name in _OVERWRITING :]))}
        if mutates_arguments(func):
            self.written |= {*map(_storage, tensors_of(kwargs.get("out", args[:1])))}
        result = func(*args, **kwargs)
        if PRODUCTS.fullmatch(name):
            self._count_product(name, args)
        if self.products and (SOFTMAX.fullmatch(name) or "attention" in name or name == "exp"):
            self.has_softmax = True
        if name in SELECTIONS and step_argument(func, args, kwargs) is not None:
            self.indices.append(tensors_of(result)[-1])
            self.read.discard(_storage(self.indices[-1]))
        if (out := first_tensor(result)) is not None:
            count = terms(func, args, out)
            self.reduction = max(self.reduction, count)
            if name == "convolution" and args[6]:  # Transposed: each input meets each weight.
                self.flops += 2 * args[0].numel() * args[1][0].numel()
            elif name in _MULTIPLYING:
                self.flops += 2 * count * out.numel()
        return result


def _random_state(device: str) -> Tensor:
    on_gpu = [torch.cuda.get_rng_state()] if device == "cuda" else []
    return torch.cat([torch.get_rng_state(), *on_gpu])


def survey(model: nn.Module, inputs: Sequence[Any], device: str, in_place: bool) -> Survey:
    """With `in_place`, an input that is changed is result enough."""
    snapshot, before = Snapshot(model), _random_state(device)
    with _Watcher() as watcher:
        outputs = leaves(model(*inputs))
    state = snapshot.changed()
    snapshot.restore()
    places = [_storage(x) for x in tensors_of(inputs)]
    changed = tuple(at for at, it in enumerate(places) if it and it in watcher.written)
    if not outputs and not (in_place and changed):
        raise ValueError("it returns no tensor")
    for x in outputs:
        if not isinstance(x, Tensor):
            raise ValueError(f"it returns a {type(x).__name__}, and only tensors can be compared")
    used = watcher.read | {*map(_storage, outputs)}
    read = [x for x in tensors_of(inputs) if _storage(x) in watcher.read]
    halves = (x.dtype for x in [*read, *model.parameters()] if is_float(x) and x.itemsize == 2)
    changing = {_storage(x) for name, x in state_of(model).items() if name in dict(state)}
    return Survey(
        flops=watcher.flops,
        bytes=sum(x.nbytes for x in [*read, *model.parameters(), *outputs]),
        inputs=len(places),
        reduction=watcher.reduction,
        random=not torch.equal(before, _random_state(device)),
        state=state,
        remembers=any(not name.endswith(("running_mean", "running_var")) for name, _ in state),
        lends=any(_storage(x) in changing for x in outputs),
        writable=frozenset(
            at for at, place in enumerate(places) if place in watcher.written or place not in used
        ),
        changed=changed,
        returns=bool(outputs),
        blanks=blanks_of(model),
        largest_input=max((x.numel() for x in read), default=0),
        products=watcher.products,
        precision=watcher.precision,
        half=next(halves, None),
        has_softmax=watcher.has_softmax,
        selects=any(_storage(x) in used for x in watcher.indices),
    )
