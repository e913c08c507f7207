"""Writes a module's call as a problem: a Python file, and beside it the module without weights."""

import copy
import inspect
from itertools import count
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from speedtrap.formats.callables.pickling import self_contained
from speedtrap.models.huggingface import PREFIX
from speedtrap.models.layer import original_class
from speedtrap.torch_internals import bare_copy
from speedtrap.workflows.models.call import Call

_TEXT = '''"""A module's call, as a problem. A kernel takes the arguments of `reference`."""

import pickle
from pathlib import Path

import torch

import speedtrap

{source}
MODULE = pickle.loads(Path(__file__).with_suffix(".pickle").read_bytes())


def reference({arguments}):
    return torch.func.functional_call(MODULE, {{{weights}}}, {args}, {{{kwargs}}})


def inputs():
    return (
{drawn}
    )


PROBLEM = speedtrap.Problem(reference, inputs)
'''


def _every_weight(module: nn.Module, recurse: bool = True) -> list[tuple[str, Tensor]]:
    """Parameters and buffers. A tied one is listed under each of its names."""
    return [
        *module.named_parameters(recurse=recurse, remove_duplicate=False),
        *module.named_buffers(recurse=recurse, remove_duplicate=False),
    ]


def _as_it_was(module: nn.Module) -> nn.Module:
    """With its own classes, no hooks, nothing of `accelerate`'s, and None for each weight."""
    twin = bare_copy(module, original_class(module))
    for name in [it for it in vars(twin) if it.startswith("speedtrap_")]:
        delattr(twin, name)
    for name, child in module.named_modules(remove_duplicate=False):
        if name and "." not in name:  # `named_children` would give a repeated one only once.
            setattr(twin, name, _as_it_was(child))
    for name, _ in _every_weight(module, recurse=False):
        setattr(twin, name, None)
    if hasattr(config := getattr(twin, "config", None), "_attn_implementation"):
        vars(twin)["config"] = config = copy.deepcopy(config)
        for name in ("_attn_implementation", "_experts_implementation"):
            if isinstance(chosen := getattr(config, name, None), str):
                setattr(config, name, {"": chosen.removeprefix(PREFIX)})
    return twin


def _drawn(x: Tensor) -> str:
    """Code for random values like those of x, whose dimensions lie in memory in the same order."""
    order = sorted(range(x.dim()), key=lambda axis: -x.stride()[axis])
    shape, x = [x.shape[it] for it in order], x.detach()
    if x.is_floating_point():
        finite = x.float().nan_to_num(0.0, 0.0, 0.0)
        mean, spread = (
            (float(finite.mean()), float(finite.std(correction=0))) if x.numel() else (0, 1)
        )
        # A constant, as a fresh norm's weight is, would let a kernel ignore it.
        code = f"(torch.randn({shape}) * {spread or abs(mean) / 4 or 0.25:.3g} + {mean:.3g})"
    else:
        low, high = (int(x.min()), int(x.max())) if x.numel() else (0, 0)
        code = f"torch.randint({low}, {high + 1}, {shape})"
    back = [order.index(it) for it in range(x.dim())]
    return f"{code}.to({x.dtype})" + (f".permute({back})" if order != sorted(order) else "")


def _source_as_comment(kind: type) -> str:
    try:
        lines = inspect.getsource(kind.forward).splitlines()  # type: ignore[attr-defined]
    except (OSError, TypeError):
        lines = []
    title = f"MODULE is a {kind.__name__}" + ", whose forward is:" * bool(lines)
    return "\n".join(f"# {it}".rstrip() for it in [title, *lines])


class ProblemFile(NamedTuple):
    name: str
    text: str
    module: bytes

    @classmethod
    def of(cls, call: Call) -> "ProblemFile":
        names: list[str] = []
        for key in call.weights:
            names.append(call.free_name(key, names))
        name_of = dict(zip(map(id, call.weights.values()), names, strict=True))
        text = _TEXT.format(
            source=_source_as_comment(call.kind),
            arguments=", ".join([*call.inputs, *names]),
            weights=", ".join(
                f"{key!r}: {name_of[id(x)]}" for key, x in _every_weight(call.module)
            ),
            args=call.args,
            kwargs=call.kwargs,
            drawn="\n".join(f"        {_drawn(x)}," for x in call.tensors),
        )
        name = call.free_name(f"{call.kind.__name__}_{call.shapes.replace(', ', '_')}")
        return cls(name, text, self_contained(_as_it_was(call.module)))

    def write(self, folder: Path) -> Path:
        """Replaces no file: if the name is taken by another problem, it gets a number."""
        folder.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            path = folder / f"{self.name}{f'_{number}' * (number > 1)}.py"
            files = {path: self.text.encode(), path.with_suffix(".pickle"): self.module}
            if all(not it.exists() or it.read_bytes() == content for it, content in files.items()):
                break
        for it, content in files.items():
            it.write_bytes(content)
        return path
