"""A user's own file as a kernel, with no registration.

A comment such as `// speedtrap: dtypes=fp32,bf16 operands=strided` says what the code cannot.
"""

import ast
import os
import re
from pathlib import Path

from speedtrap.core.case import DIRECTIONS
from speedtrap.core.dtypes import FULL_PRECISION, PRECISIONS, parse_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.kernel import HOPPER, Kernel, Program
from speedtrap.core.op import Op
from speedtrap.formats import native_file
from speedtrap.formats.callables.files import FUNCTION_SUFFIX, FunctionFile, source_of
from speedtrap.formats.outside.definition import Definition
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.python_file import ExtensionFile, PythonFile, language_of
from speedtrap.formats.solution_file import SolutionFile
from speedtrap.formats.source import defined_names, parse, read_text
from speedtrap.library.op import LibraryOp
from speedtrap.ops.exercise import ladder_of
from speedtrap.ops.registry import op_names

SUFFIXES = (".py", *native_file.LANGUAGES, ".json")
_CHOICES = {
    "op": None,
    "dtypes": None,
    "operands": ("dense", "strided"),
    "precision": PRECISIONS,
    "launch": ("ladder",),
}


def is_file_name(name: str) -> bool:
    return os.sep in name or bool(Path(name).suffix)


def _text(path: Path) -> str:
    if path.suffix == FUNCTION_SUFFIX:
        return read_text(source_of(path))
    if path.suffix not in SUFFIXES:
        raise UsageError(f"{path}: a kernel file must end in one of {', '.join(SUFFIXES)}")
    return read_text(path)


def _declarations(path: Path) -> dict[str, str]:
    lines = re.findall(r"(?m)^\s*(?:#|//)\s*speedtrap:\s*(\w+=.*)", _text(path))
    declared = {}
    for word in re.sub(r",\s+", ",", " ".join(lines)).split():
        key, _, value = word.partition("=")
        if key not in _CHOICES:
            raise UsageError(f"{path}: {unknown('declaration', key, _CHOICES)}")
        if (choices := _CHOICES[key]) and value not in choices:
            raise UsageError(f"{path}: {unknown(key, value, choices)}")
        declared[key] = value
    return declared


def _ops_of_python(path: Path) -> list[str]:
    try:
        tree = parse(path)
    except (SyntaxError, ValueError):
        return ["matmul"]  # Any op will do: the worker reports the error, with its place.
    names = defined_names(tree)
    if entries := names & {"ModelNew", "custom_kernel"}:
        raise UsageError(f"{path} defines {min(entries)}; name its problem with --problem FILE")
    ops = [op for op in op_names() if op in names]
    used = {it.id for it in ast.walk(tree) if isinstance(it, ast.Name) and type(it.ctx) is ast.Load}
    return [op for op in ops if op not in used] or ops


def op_of_file(path: Path) -> str:
    """The op that the file is a kernel of."""
    if declared := _declarations(path).get("op"):
        return declared
    if path.suffix == ".json":
        raise UsageError(f"{path} is a solution in JSON; name its definition with --problem FILE")
    if path.suffix == FUNCTION_SUFFIX:
        if path.stem not in op_names():
            raise UsageError(f"say what {path.stem} computes, with problem= or op=")
        return path.stem
    if path.suffix == ".py":
        ops = _ops_of_python(path)
        need = "define one function named after its op, such as matmul"
    elif "PYBIND11_MODULE" in _text(path):
        raise UsageError(f"{path} is a PyTorch extension; name its problem with --problem FILE")
    else:
        ops = native_file.ops_named_in(_text(path), op_names())
        need = "take one op's arguments, such as MatmulArgs (see `speedtrap new`)"
    if len(ops) != 1:
        raise UsageError(f"{path} must {need}, or the op must be named on the command line")
    return ops[0]


def _exports_only_backward(path: Path) -> bool:
    exported = re.findall(r'(?m)(?:^def |\.def\(\s*")(forward|backward)\b', _text(path))
    return set(exported) == {"backward"}


def _solution(path: Path, op: Op) -> SolutionFile:
    solution = SolutionFile(path)
    if not isinstance(op, Definition):
        raise UsageError(f"{path} solves a definition in JSON, and {op.name} is none")
    return solution


def _program(path: Path, op: Op, strided: bool) -> Program:
    outside = op if isinstance(op, OutsideProblem) else None
    if path.suffix == FUNCTION_SUFFIX:
        return FunctionFile(path)
    if path.suffix == ".json":
        return _solution(path, op)
    if outside and op.entry == "forward" and _exports_only_backward(path):
        raise UsageError(
            f"{path} solves a backward task: add --backward, and name the task's folder"
        )
    if path.suffix == ".py" and outside:
        settings, entry = outside.module_settings(), outside.entry_in(path)
        return PythonFile(path, entry, settings, outside.folders, outside.shared_names)
    if path.suffix == ".py":
        return PythonFile(path, op.entry, {})
    if op.entry == "ModelNew":
        raise UsageError(f"{path}: a solution to {op.name} is a Python file with a class ModelNew")
    if op.directions == DIRECTIONS:
        raise UsageError(
            f"{path} has no backward pass; call it from an autograd.Function in Python"
        )
    if outside or "PYBIND11_MODULE" in _text(path):
        return ExtensionFile(path, op.entry)
    return native_file.NativeFile(path, op, strided)


def _interpreted(language: str) -> bool:
    return language == "triton" and os.environ.get("TRITON_INTERPRET") == "1"


def _devices(path: Path, language: str) -> tuple[str, ...]:
    in_python = path.suffix in (".py", ".json", FUNCTION_SUFFIX)
    if language == "python" or _interpreted(language) or (language == "cpp" and in_python):
        return ("cpu", "cuda")
    on_cpu = language == "cpp" or (language == "mojo" and ".gpu" not in _text(path))
    return ("cpu",) if on_cpu else ("cuda",)


def loose_kernel(path: Path, op: Op) -> Kernel:
    text, declared = _text(path), _declarations(path)
    language = native_file.LANGUAGES.get(path.suffix) or language_of(text)
    if is_rung := "launch" in declared:
        if path.suffix != ".cu" or not isinstance(op, LibraryOp):
            raise UsageError(f"{path}: launch=ladder is for a .cu file, and the forward pass")
        program = ladder_of(op.name).program(path)
    else:
        program = _program(path, op, declared.get("operands") == "strided")
    dtypes, name, author = op.dtypes, path.stem, None
    if isinstance(program, SolutionFile):
        language, name, author = program.language, program.name, program.author
    if "dtypes" in declared:
        named = [parse_dtype(name) for name in declared["dtypes"].split(",")]
        if not (dtypes := tuple(dtype for dtype in dtypes if dtype in named)):
            raise UsageError(f"{path} declares no dtype of {op.name}: {', '.join(op.dtypes)}")
    elif isinstance(program, native_file.NativeFile) and not re.search(r"[.>]\s*dtype\b", text):
        dtypes = dtypes[:1]  # It never looks at the dtype, so it can be right for only one.
    if _interpreted(language):  # The interpreter computes on the bits of bf16 as integers.
        dtypes = tuple(dtype for dtype in dtypes if dtype != "bf16") or dtypes
    return Kernel(
        op=op.name,
        name=name,
        language=language,
        description=path.stem if path.suffix == FUNCTION_SUFFIX else path.name,
        program=program,
        devices=_devices(path, language),
        dtypes=dtypes,
        precision=declared.get("precision", FULL_PRECISION),
        author=author,
        capability=HOPPER if is_rung else Kernel.capability,
    )
