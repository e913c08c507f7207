"""A kernel that is prepared once for each signature, and then only launched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor

from speedtrap.core.errors import UsageError
from speedtrap.library.arguments import check_apart, is_freed
from speedtrap.library.codegen import Launch, compile_launch
from speedtrap.library.launch_cache import LaunchCache
from speedtrap.library.steps import ALIGNMENT, Steps
from speedtrap.library.tensor_spec import ResultSpec

if TYPE_CHECKING:
    from speedtrap.library.operator import Operator

Prepare = Callable[..., None]
"""`prepare(steps, *inputs, *outputs)` records the steps that fill the outputs, or declines by
raising `Unsupported`. Tensors come as `TensorSpec`. The inputs are valid, and the outputs are
dense and not all empty."""


def start_steps(
    op: Operator[Any], inputs: Sequence[Any], out: Tensor | None, alignment: int = ALIGNMENT
) -> Steps:
    """For valid arguments: the checks that depend on where their memory is."""
    arguments = [*inputs] if out is None else [*inputs, out]
    for name, x in zip((*op.input_names, "out"), arguments, strict=False):
        if isinstance(x, Tensor) and is_freed(x):
            raise UsageError(f"{name} has no data: its storage has been freed")
    steps = Steps(arguments, alignment)
    if out is not None:
        steps.call(check_apart, op.input_names, steps.arguments[-1], *steps.arguments[:-1])
    return steps


class PreparedKernel:
    """Calling it runs the whole op on this kernel, as the judge does."""

    def __init__(
        self, op: Operator[Any], prepare: Prepare, alignment: int = ALIGNMENT, tuning: Any = None
    ) -> None:
        self.op, self.prepare, self._alignment, self._tuning = op, prepare, alignment, tuning
        self._launches = LaunchCache(lambda inputs: self._first_call(inputs, None))
        self._launches_into = LaunchCache(lambda given: self._first_call(given[:-1], given[-1]))

    def __call__(self, *inputs: Any, out: Tensor | None = None) -> Any:
        inputs += self.op.defaults[len(inputs) :]
        return self._launches.run(*inputs) if out is None else self._launches_into.run(*inputs, out)

    def _first_call(self, inputs: Sequence[Any], out: Tensor | None) -> tuple[Launch, Any]:
        steps = self.steps(inputs, out)
        launch = compile_launch(steps, visible=True)
        return launch, launch(*steps.given)

    def with_tuning(self, tuning: Any) -> PreparedKernel:
        """The same kernel with `Steps.tuning` set."""
        return PreparedKernel(self.op, self.prepare, self._alignment, tuning)

    def steps(self, inputs: Sequence[Any], out: Tensor | None = None) -> Steps:
        """Validates the arguments and prepares, but builds and runs nothing."""
        wanted = self.op.validate(inputs, out)
        steps = start_steps(self.op, inputs, out, self._alignment)
        steps.tuning = self._tuning
        target = steps.arguments[len(inputs) :]
        direct = target and target[0].is_contiguous()
        outputs = target if direct else [steps.empty(*it) for it in wanted]
        if any(it.numel() for it in outputs):
            self.prepare(steps, *steps.arguments[: len(inputs)], *outputs)
        if target and not direct:
            steps.copy(target[0], outputs[0])
        steps.results = target or outputs
        return steps


def _laid_out(x: Tensor, wanted: ResultSpec) -> Tensor:
    return x if x.permute(wanted.order).is_contiguous() else wanted.empty(x.device).copy_(x)


def _tidied(
    function: Callable[..., Any], wanted: Sequence[ResultSpec], out: Tensor | None, *inputs: Any
) -> Any:
    result = function(*inputs)
    if isinstance(result, tuple | list):
        return tuple(map(_laid_out, result, wanted))
    return _laid_out(result, wanted[0]) if out is None else out.copy_(result)


def steps_of(
    op: Operator[Any], function: Callable[..., Any], inputs: Sequence[Any], out: Tensor | None
) -> Steps:
    """For any loaded kernel. A plain function, such as PyTorch's, is one step."""
    if isinstance(function, PreparedKernel):
        return function.steps(inputs, out)
    steps = start_steps(op, inputs, out)
    target = None if out is None else steps.arguments[-1]
    tidied = partial(_tidied, function, op.validate(inputs))
    steps.call(tidied, target, *steps.arguments[: len(inputs)])
    return steps
