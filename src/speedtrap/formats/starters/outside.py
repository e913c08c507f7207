"""Starters for an outside problem. In Python it is the problem's own code under the name of a
solution, and so works. In other languages it is a skeleton with the right signature."""

import ast
import inspect
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from speedtrap.core.errors import UsageError, unknown
from speedtrap.formats.outside import drawing
from speedtrap.formats.outside.function_problem import FunctionProblem
from speedtrap.formats.outside.functional import BackwardTask
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.source import defined_names, read_text

_IMPORTS = {
    "triton": "import triton\nimport triton.language as tl",
    "gluon": "from triton.experimental import gluon",
    "tilus": "import tilus",
    "cute": "import cutlass\nfrom cutlass import cute",
}
_KERNELS = {
    "triton": "@triton.jit\ndef device_code():\n    pass",
    "gluon": "@gluon.jit\ndef device_code():\n    pass",
    "tilus": "class DeviceCode(tilus.Script):\n    def __call__(self):\n        pass",
    "cute": "@cute.kernel\ndef device_code():\n    pass",
}
_NATIVE = {"cuda": ".cu", "cpp": ".cpp"}
_CPP_TYPES = {bool: "bool", int: "int64_t", float: "double", str: "std::string"}
LANGUAGES = ("python", *_IMPORTS, *_NATIVE)
_UNWRITTEN = "not written yet"


def _needed(text: str, root: str) -> list[str]:
    """The top-level statements that define `root` and all that it uses, as they were written."""
    body, lines = ast.parse(text).body, text.splitlines()
    wanted, kept = {root}, set[int]()
    while (
        found := {at for at, it in enumerate(body) if wanted & defined_names(ast.Module([it], []))}
        - kept
    ):
        kept |= found
        wanted |= {it.id for at in found for it in ast.walk(body[at]) if isinstance(it, ast.Name)}
    kept |= {
        at
        for at, it in enumerate(body)
        if isinstance(it, ast.Import | ast.ImportFrom) and _is_bare(it)
    }
    parts = []
    for statement in (body[at] for at in sorted(kept)):
        first = min(it.lineno for it in [statement, *getattr(statement, "decorator_list", ())])
        part = "\n".join(lines[first - 1 : statement.end_lineno])
        parts.append(
            f"\n\n{part}\n\n" if isinstance(statement, ast.FunctionDef | ast.ClassDef) else part
        )
    return parts


def _is_bare(statement: ast.Import | ast.ImportFrom) -> bool:
    """Whether it binds names that it does not spell out."""
    return (
        any(it.name == "*" or "." in it.name for it in statement.names)
        or getattr(statement, "module", "") == "__future__"
    )


class _Spied(Exception):
    pass


def _arguments(op: OutsideProblem) -> dict[str, Any]:
    """What a solution is called with, by name. None is of an unknown type."""
    if isinstance(op, BackwardTask):
        calls = (it for it in ast.walk(ast.parse(read_text(op.source))) if isinstance(it, ast.Call))
        call = next(it for it in calls if ast.unparse(it.func).endswith("backward_fn"))
        return {re.sub(r"\W+", "_", ast.unparse(it).removeprefix("ctx.")): None for it in call.args}
    case, values = op.given_cases(op.dtypes[0], timed=False)[0], list[Any]()

    def spy(*given: Any) -> None:
        values.extend(given)
        raise _Spied

    for device in ("meta", "cpu"):
        with suppress(UsageError), op.own_code(), torch.device(device), drawing.placed(device):
            inputs = op.given_inputs(case, 0)
            spy(*inputs) if op.entry == "ModelNew" else op.new_solution(spy, case)(*inputs)
        if values:
            break
    names = op.input_names()
    if not names and (own := getattr(op.module, op.own_entry, None)):
        names = [
            it for it in inspect.signature(getattr(own, "forward", own)).parameters if it != "self"
        ]
    return {names[at] if at < len(names) else f"input_{at}": x for at, x in enumerate(values)}


def _python(op: OutsideProblem, text: str) -> str:
    own = op.own_entry
    if isinstance(op, FunctionProblem):
        reference = op.problem.reference
        own = getattr(reference, "__name__", "")
        is_here = inspect.isfunction(reference) and reference.__module__ == op.module.__name__
        if not (is_here and getattr(op.module, own, None) is reference):
            arguments = ", ".join(_arguments(op))
            call = f"def {op.entry}({arguments}):\n    return PROBLEM.reference({arguments})"
            return "\n".join([*_needed(text, "PROBLEM"), f"\n\n{call}"])
    return re.sub(rf"(?<![\w.]){own}\b", op.entry, "\n".join(_needed(text, own)))


def _extension(name: str, arguments: dict[str, Any], language: str) -> str:
    def declared(x: Any) -> str:
        if isinstance(x, tuple | list) and all(isinstance(it, Tensor) for it in x):
            return "std::vector<torch::Tensor>"
        return "torch::Tensor" if isinstance(x, Tensor) else _CPP_TYPES.get(type(x), "py::object")

    parameters = ", ".join(f"{declared(x)} {it}" for it, x in arguments.items())
    stream = "  // Launch on at::cuda::getCurrentCUDAStream().\n" * (language == "cuda")
    return (
        "#include <c10/cuda/CUDAStream.h>\n" * (language == "cuda")
        + "#include <torch/extension.h>\n\n"
        + f"std::vector<torch::Tensor> solve({parameters}) {{\n{stream}"
        + f'  TORCH_CHECK_NOT_IMPLEMENTED(false, "{_UNWRITTEN}");\n}}\n\n'
        + f'PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {{ module.def("{name}", &solve); }}\n'
    )


def _skeleton(op: OutsideProblem, names: Sequence[str], head: str, body: str) -> str:
    arguments = ", ".join(names)
    if op.entry != "ModelNew":
        return f"{head}\n\n\ndef {op.entry}({arguments}):\n    {body}\n"
    weights = '"""`Model` is the problem\'s own class, so this has its weights."""'
    forward = f"def forward(self, {arguments}):\n        {body}"
    return f"{head}\n\n\nclass ModelNew(Model):\n    {weights}\n\n    {forward}\n"


def starter_for(op: OutsideProblem, language: str) -> tuple[str, str]:
    """The suffix of the file, and its text."""
    if language not in LANGUAGES:
        raise unknown("language for a problem", language, LANGUAGES)
    unwritten = f'raise NotImplementedError("{_UNWRITTEN}")'
    if language == "python" and not isinstance(op, BackwardTask):
        text = _python(op, read_text(op.module_path()))
    elif language in _NATIVE and op.entry != "ModelNew":
        return _NATIVE[language], _extension(op.entry, _arguments(op), language)
    elif language in _NATIVE:
        arguments = _arguments(op)
        sources = (
            "cpp_sources=SOURCE" if language == "cpp" else 'cpp_sources="", cuda_sources=SOURCE'
        )
        head = (
            "from torch.utils.cpp_extension import load_inline\n\n"
            f'SOURCE = r"""\n{_extension("solve", arguments, language)}"""\n'
            f'extension = load_inline("solution", {sources})'
        )
        text = _skeleton(op, [*arguments], head, f"return extension.solve({', '.join(arguments)})")
    else:
        head = "\n".join(
            ["import torch", _IMPORTS.get(language, ""), "\n", _KERNELS.get(language, "")]
        )
        text = _skeleton(op, [*_arguments(op)], head, unwritten)
    summary = (
        '"""A solution to start from. Judge it with `speedtrap check FILE --problem PROBLEM`."""'
    )
    return ".py", re.sub(r"\n{4,}", "\n\n\n", f"{summary}\n\n{text.strip()}\n")
