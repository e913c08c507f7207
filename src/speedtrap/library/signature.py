"""An op's arguments, as the annotations of its public function give them."""

import inspect
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

_SCHEMA_TYPES: dict[Any, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    bool: "bool",
    int: "int",
    int | None: "int?",
    float: "float",
    float | None: "float?",
    str: "str",
    str | None: "str?",
    torch.dtype: "ScalarType",
}


def input_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """What a kernel is given, in order: those before `out` and `kernel`. Any after them are options
    that the public function turns into other steps."""
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [*takewhile(lambda it: it.name not in ("kernel", "out"), parameters)]


def schema_of(function: Callable[..., Any], results: int, exact_strides: bool) -> str:
    """For `torch.library`. No argument is keyword-only: Inductor would pass `kernel` by keyword,
    which clashes with a keyword of its own. To an op that needs exact strides it passes every
    optional argument so, and there the argument is called `kernel_name`."""
    arguments = [
        f"{_SCHEMA_TYPES[it.annotation]} {it.name}"
        + ("" if it.default is it.empty else "=" + repr(it.default).removeprefix("torch."))
        for it in input_parameters(function)
    ]
    returns = "Tensor" if results == 1 else f"({', '.join(['Tensor'] * results)})"
    arguments.append(f"str? {'kernel_name' if exact_strides else 'kernel'}=None")
    return f"{function.__name__}({', '.join(arguments)}) -> {returns}"
