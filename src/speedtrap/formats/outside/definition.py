"""SOL-ExecBench and FlashInfer-Bench: a definition in JSON, with its reference as Python source.

The inputs of a case are the definition's, followed by a buffer of zeros for each output. Only a
solution in destination-passing style is given those.
"""

import ast
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE, dtype_name
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Function
from speedtrap.formats.outside.calling import Calling
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.outside.workloads import (
    Workload,
    find_workloads,
    random_tensor,
    read_workloads,
    stored_file,
    stored_tensor,
)
from speedtrap.formats.solution_file import Solution, read_json, unpacked
from speedtrap.formats.source import Settings

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_DTYPE_NAMES = {"float4_e2m1": "float4_e2m1fn_x2"}


class Operand(NamedTuple):
    name: str
    shape: list[str] | None
    """Names of axes. None for a Python scalar."""
    dtype: torch.dtype
    description: str


def _operands(listed: dict[str, Any]) -> list[Operand]:
    found = []
    for name, it in listed.items():
        dtype = getattr(torch, _DTYPE_NAMES.get(it["dtype"], it["dtype"]), None)
        if not isinstance(dtype, torch.dtype):
            raise ValueError(f"{name} has the unknown dtype {it['dtype']!r}")
        found.append(Operand(name, it["shape"], dtype, it.get("description") or ""))
    return found


class Definition(OutsideProblem):
    entry = own_entry = "run"
    casts = False

    def __init__(self, path: Path, settings: Settings, workloads: Path | None = None) -> None:
        super().__init__(path, settings)
        data = read_json(path)
        try:
            self.name = self.task = str(data["name"])
            self._axes = {name: {**it, "type": it["type"]} for name, it in data["axes"].items()}
            self.inputs, self.outputs = _operands(data["inputs"]), _operands(data["outputs"])
            self._reference = str(data["reference"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"{path} is not a definition: {reason}") from None
        self._custom = data.get("custom_inputs_entrypoint")
        self.given_workloads = workloads
        self._file = workloads or find_workloads(path, self.name)
        names = (dtype_name(it.dtype) for it in self.inputs if it.shape is not None)
        self.dtypes = (next((it for it in names if it in ITEM_SIZE), "fp32"),)
        for name in settings.keys() - self.settable():
            raise unknown(f"{self.name} axis", name, self.settable())

    def module_path(self) -> Path:
        return unpacked({"reference.py": self._reference}) / "reference.py"

    def module_settings(self) -> Settings:
        return {}

    def sources(self) -> list[Path]:
        return [self.source, *filter(None, [self._file])]

    def stored_files(self) -> list[Path]:
        """Those of the tensors that its workloads name, as far as they are here."""
        inputs = (it for workload in self._workloads for it in workload.inputs.values())
        stored = (it for it in inputs if it["type"] == "safetensors")
        return [*filter(None, (stored_file(it, self._file or self.source) for it in stored))]

    @cached_property
    def _variable(self) -> list[str]:
        return [name for name, it in self._axes.items() if it["type"] == "var"]

    def settable(self) -> list[str]:
        return [*self._variable, "workload"]

    @cached_property
    def _workloads(self) -> list[Workload]:
        return read_workloads(self._file, self.name) if self._file else [Workload({}, {})]

    def given_cases(self, dtype: str, timed: bool) -> list[Case]:
        """`--set` picks the workloads that have those sizes, or if none has, changes them all. A
        case names its workload only where the sizes do not tell it."""
        sizes = {name: it for name, it in self.settings.items() if name != "workload"}
        numbered = [*enumerate(self._workloads)]
        if (chosen := self.settings.get("workload")) is not None:
            numbered = [it for it in numbered if it[0] == chosen]
        if not numbered:
            raise UsageError(f"workload is from 0 to {len(self._workloads) - 1}, not {chosen!r}")
        cases: dict[str, Case] = {}
        for number, workload in [
            it for it in numbered if sizes.items() <= it[1].axes.items()
        ] or numbered:
            axes = workload.axes | sizes
            for name in (it for it in self._variable if type(axes.get(it)) is not int):
                raise UsageError(
                    f"no workload gives {name}; add --workloads FILE or --set {name}=…"
                )
            case = Case({it: axes[it] for it in self._variable}, dtype, distribution=GIVEN)
            if self._workload_of(case).inputs != workload.inputs:
                case = case.but(options={"workload": number})
            cases.setdefault(str(case), case)
        return [*cases.values()]

    def _workload_of(self, case: Case) -> Workload:
        fitting = (it for it in self._workloads if case.shape.items() <= it.axes.items())
        number = case.options.get("workload")
        return next(fitting, self._workloads[0]) if number is None else self._workloads[number]

    def _size(self, node: ast.AST, case: Case) -> Any:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return node.value
        if isinstance(node, ast.Name):
            return self._axis(node.id, case)
        if isinstance(node, ast.UnaryOp | ast.BinOp) and type(node.op) in _OPERATORS:
            operands = [node.operand] if isinstance(node, ast.UnaryOp) else [node.left, node.right]
            return _OPERATORS[type(node.op)](*(self._size(it, case) for it in operands))
        raise ValueError(f"the size `{ast.unparse(node)}` is not plain arithmetic")

    def _axis(self, name: str, case: Case) -> int:
        axis = self._axes.get(
            name, {"type": "expr", "expression": name} if not name.isidentifier() else None
        )
        if axis is None:
            raise ValueError(f"a shape names the unknown axis {name}")
        if axis["type"] == "expr":
            return int(self._size(ast.parse(axis["expression"], mode="eval").body, case))
        return int(axis["value"]) if axis["type"] == "const" else case.shape[name]

    def _shape(self, operand: Operand, case: Case) -> list[int]:
        return [self._axis(str(it), case) for it in operand.shape or ()]

    def given_inputs(self, case: Case, seed: int) -> Sequence[Any]:
        sources, values, custom = self._workload_of(case).inputs, [], {}
        if self._custom:
            known = {name: it["value"] for name, it in sources.items() if it["type"] == "scalar"}
            known |= {name: self._axis(name, case) for name in self._axes}
            custom = getattr(self.module, self._custom)(known, torch.empty(0).device)
        for it in self.inputs:
            source = sources.get(it.name, {"type": "custom" if it.name in custom else "random"})
            if source["type"] == "random":
                x = random_tensor(it.name, it.description, self._shape(it, case), it.dtype)
                values.append(x.item() if it.shape is None else x)
            elif source["type"] == "safetensors":
                x = stored_tensor(source, self._file or self.source)
                if [*x.shape] != self._shape(it, case):
                    wanted = f"the axes give {self._shape(it, case)}"
                    raise UsageError(f"the stored {it.name} has shape {[*x.shape]}, but {wanted}")
                values.append(x)
            else:
                values.append(custom[it.name] if source["type"] == "custom" else source["value"])
        return [
            *values,
            *(torch.zeros(self._shape(it, case), dtype=it.dtype) for it in self.outputs),
        ]

    def input_names(self) -> list[str]:
        return [it.name for it in self.inputs]

    def _returning(self, function: Function, cast: bool) -> nn.Module:
        def call(*inputs: Any) -> list[Any]:
            result = function(*inputs[: len(self.inputs)])
            if type(result) is dict:
                result = [result[it.name] for it in self.outputs]
            listed = result if type(result) in (tuple, list) else [result]
            buffers = inputs[len(self.inputs) :]
            if len(listed) != len(buffers):
                return [*listed]
            pairs = zip(listed, buffers, strict=True)
            tensors = [
                (like.new_tensor(x) if type(x) in (int, float, bool) else x, like)
                for x, like in pairs
            ]
            return [x.to(like.dtype) if cast else x for x, like in tensors]

        return Calling(call)

    def new_model(self, case: Case) -> nn.Module:
        return self._returning(self.module.run, cast=True)

    def new_solution(self, loaded: Function, case: Case) -> nn.Module:
        """A plain Python file shows its style by the number of its arguments."""
        passes_destinations = isinstance(loaded, Solution) and loaded.passes_destinations
        if not isinstance(loaded, Solution):
            with suppress(TypeError, ValueError):
                needed = [
                    it
                    for it in inspect.signature(loaded).parameters.values()
                    if it.default is it.empty
                ]
                passes_destinations = len(needed) == len(self.inputs) + len(self.outputs)

        def into_buffers(*inputs: Any) -> Sequence[Tensor]:
            loaded(*inputs)
            return inputs[len(self.inputs) :]

        return Calling(into_buffers) if passes_destinations else self._returning(loaded, cast=False)
