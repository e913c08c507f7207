"""A function that applies rotary embeddings as Llama's does becomes `speedtrap.rope`.

Many functions of that name rotate other pairs of elements, or only a part of each head. So the
function is run on symbols, and must give the very expression that the op's own formula gives.
"""

import inspect
from functools import cache
from typing import Any

from torch import Tensor, fx, nn
from torch.compiler import is_dynamo_compiling

from speedtrap.models.layer import DECLINED, is_ordinary_call, kernel_test
from speedtrap.models.rewriting.patterns import Names
from speedtrap.models.rewriting.rewrite import Rewrite, as_value
from speedtrap.ops.rope.op import OP, rope
from speedtrap.ops.rope.rotation import rotate_half

_has_kernel = kernel_test(OP)


def _formula(q: Any, k: Any, cos: Any, sin: Any) -> Any:
    return tuple(x * cos.unsqueeze(1) + rotate_half(x) * sin.unsqueeze(1) for x in (q, k))


def _expression(function: Any) -> Any:
    """Its results as nested tuples. A value that none depends on means a side effect."""
    graph, used = fx.Graph(), set()
    tracer = fx.proxy.GraphAppendingTracer(graph)
    symbols = [fx.Proxy(graph.placeholder(name), tracer) for name in ("q", "k", "cos", "sin")]

    def spelled(node: fx.Node) -> Any:
        used.add(node)
        return node.target, repr(fx.node.map_arg((node.args, dict(node.kwargs)), spelled))

    results = tuple(spelled(it.node) for it in function(*symbols))
    return results if used == set(graph.nodes) else None


@cache
def _is_rope(function: Any) -> bool:
    try:
        return bool(_expression(function) == _expression(_formula))
    except Exception:  # It is anyone's code, and symbols may not suit it.
        return False


def rotated(function: Any, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor) -> Any:
    # torch.compile fuses the function's own ops with their neighbours.
    if is_dynamo_compiling() or not (is_ordinary_call(q, k) and is_ordinary_call(cos, sin)):
        return None
    if cos.dim() != 3 or not _has_kernel(q.device, q.dtype) or not _is_rope(function):
        return None
    try:
        return rope(q, k, cos, sin)
    except DECLINED:
        return None


def _op_for(module: nn.Module, names: Names) -> str | None:
    """Only a function whose name says so is tried, since trying runs it."""
    name = names["FUNCTION"]
    function = inspect.unwrap(type(module).forward).__globals__.get(name)
    is_named = "rotary" in name or "rope" in name
    return "rope" if is_named and function is not None and _is_rope(function) else None


REWRITE = Rewrite(
    rotated, {"FUNCTION(Q, K, COS, SIN)": as_value("FUNCTION, Q, K, COS, SIN")}, _op_for
)
