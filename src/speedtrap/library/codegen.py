"""Turns a kernel's steps into one straight-line Python function.

A small op costs only what the host spends on it, and a loop over steps and fields would cost more
than the launch itself. For `a + b` on a GPU the function is, with its constants named:

    def launch(t0, t1):
        if not same_signature(t0, t1): return None
        p0 = t0.data_ptr()
        if p0 % 16 != 0 or p0 < LOW_ADDRESS and is_freed(t0): return None
        ...
        t2 = empty(shape, strides, dtype); p2 = t2.data_ptr()
        status = entry(pack(p0, p1, p2, bytes_between, current_stream(device), bytes_after))
        if status: return failed(status)
        return t2

None means that these arguments need another launch.
"""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from speedtrap import torch_internals
from speedtrap.core.dtypes import dtype_name
from speedtrap.library.arguments import is_freed
from speedtrap.library.steps import Call, Run, Steps
from speedtrap.library.tensor_spec import TensorSpec
from speedtrap.toolchains.native import DTYPE_CODES, WRONG_PLAN, Binary

Launch = Callable[..., Any]

_LOW_ADDRESS = 1 << 40
"""A freed storage is at address 0, so only a tensor below this needs the slow test for one."""


def _failed(binary: Binary, status: int) -> None:
    if status != WRONG_PLAN:
        raise binary.error(status)


def _view(base: Tensor, x: TensorSpec) -> Tensor:
    return base.as_strided(x.shape, x.strides, base.storage_offset() + x.offset)


def _on_device(index: int, launch: Launch, *arguments: Any) -> Any:
    with torch.cuda.device(index):
        return launch(*arguments)


def _visible_empty(device: torch.device, shape: Any, strides: Any, dtype: torch.dtype) -> Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)


class _Writer:
    """The text holds no size, so that Python compiles it once for all sizes."""

    def __init__(self, steps: Steps, empty: Callable[..., Tensor]) -> None:
        self.steps, self.empty = steps, empty
        self.parameters = ", ".join(f"t{index}" for index in range(len(steps.arguments)))
        self.lines: list[str] = []
        self.constants: list[Any] = []
        self.allocated: set[int] = set()

    def constant(self, value: Any) -> str:
        self.constants.append(value)
        return f"c{len(self.constants) - 1}"

    def guards(self, arguments: Sequence[Any]) -> None:
        distinct: dict[int, int] = {}
        tests = []
        for index, x in enumerate(arguments):
            if isinstance(x, Tensor):
                if (first := distinct.setdefault(id(x), index)) != index:
                    tests.append(f"t{index} is t{first}")
            elif x is None:
                tests.append(f"t{index} is None")
            else:
                kind, value = self.constant(type(x)), self.constant(x)
                same = f"t{index} is {value} or type(t{index}) is {kind} and t{index} == {value}"
                tests.append(f"({same})")
        guard = torch_internals.tensor_guard([arguments[it] for it in distinct.values()])
        tests.append(f"{self.constant(guard)}({', '.join(f't{it}' for it in distinct.values())})")
        self.lines.append(f"if not ({' and '.join(tests)}): return None")
        if self.steps.device.type == "cuda" and torch.cuda.device_count() > 1:
            index = self.steps.device.index
            again = f"{self.constant(_on_device)}({index}, launch, {self.parameters})"
            current = self.constant(torch_internals.current_cuda_device)
            self.lines.append(f"if {current}() != {index}: return {again}")

    def addresses(self) -> None:
        freed = self.constant(is_freed)
        for x in _specs(self.steps.arguments):
            p, t = f"p{x.base}", f"t{x.base}"
            misaligned = f"{p} % {self.steps.alignment} != {x.misalignment}"
            self.lines.append(f"{p} = {t}.data_ptr()")
            self.lines.append(f"if {misaligned} or {p} < {_LOW_ADDRESS} and {freed}({t}): return")

    def allocate(self, values: Sequence[Any]) -> None:
        for base in (x.base for x in _specs(values)):
            if (x := self.steps.buffers.get(base)) and base not in self.allocated:
                empty, *layout = map(self.constant, (self.empty, x.shape, x.strides, x.dtype))
                self.lines.append(f"t{base} = {empty}({', '.join(layout)})")
                self.lines.append(f"p{base} = t{base}.data_ptr()")
                self.allocated.add(base)

    def value(self, x: Any) -> str:
        if not isinstance(x, TensorSpec):
            return self.constant(x)
        if x == (self.steps.buffers.get(x.base) or self.steps.arguments[x.base]):
            return f"t{x.base}"
        return f"{self.constant(_view)}(t{x.base}, {self.constant(x)})"

    def call(self, step: Call) -> str:
        return f"{self.constant(step.function)}({', '.join(map(self.value, step.values))})"

    def varying(self, name: object, x: Any) -> str | None:
        """The expression for a field that may differ from one call to the next."""
        device = self.steps.device
        if isinstance(x, TensorSpec):
            skipped = x.offset * x.element_size()
            return f"p{x.base} + {self.constant(skipped)}" if skipped else f"p{x.base}"
        if name == "stream" and device.type == "cuda":
            return f"{self.constant(torch_internals.current_cuda_stream)}({device.index})"
        if name == "threads" and device.type == "cpu":
            return f"{self.constant(torch.get_num_threads)}()"
        return None

    def run(self, step: Run) -> None:
        """Each stretch of fields that never change is packed now, into one string of bytes."""
        fixed, layout, parts, done = bytearray(step.struct.size), "", [], 0
        for field, x in zip(step.struct.fields, step.values, strict=True):
            if (expression := self.varying(field.path[-1], x)) is None:
                number = DTYPE_CODES[dtype_name(x)] if isinstance(x, torch.dtype) else x or 0
                struct.pack_into(field.code, fixed, field.offset, number)
                continue
            if between := bytes(fixed[done : field.offset]):
                layout += f"{len(between)}s"
                parts.append(self.constant(between))
            layout, done = layout + field.code, field.offset + struct.calcsize(field.code)
            parts.append(expression)
        parts.append(self.constant(bytes(fixed[done:])))
        pack = self.constant(struct.Struct(f"{layout}{len(fixed) - done}s").pack)
        entry, failed = map(self.constant, (step.binary.entry, partial(_failed, step.binary)))
        self.lines.append(f"status = {entry}({pack}({', '.join(parts)}))")
        self.lines.append(f"if status: return {failed}(status)")

    def body(self) -> None:
        recorded, results = self.steps.recorded, self.steps.results
        last_use = {x.base: step for step in recorded for x in _specs(step.values)}
        temporary = self.steps.buffers.keys() - {x.base for x in results}
        for step in recorded:
            self.allocate(step.values)
            if isinstance(step, Run):
                self.run(step)
            else:
                returns = not results and step is recorded[-1]
                self.lines.append("return " * returns + self.call(step))
            used = dict.fromkeys(x.base for x in _specs(step.values))
            self.lines += [f"del t{it}" for it in used if it in temporary and last_use[it] is step]
        self.allocate(results)
        self.lines.append(f"return {', '.join(map(self.value, results))}")

    def function(self) -> Launch:
        names = ", ".join(f"c{index}" for index in range(len(self.constants)))
        inner = "\n  ".join([f"def launch({self.parameters}):", *self.lines])
        return _compiled(f"def bind({names}):\n {inner}\n return launch")(*self.constants)


def _specs(values: Sequence[Any]) -> list[TensorSpec]:
    return [x for x in values if isinstance(x, TensorSpec)]


@lru_cache(256)
def _compiled(source: str) -> Callable[..., Launch]:
    names: dict[str, Callable[..., Launch]] = {}
    exec(compile(source, "<speedtrap launch>", "exec"), names)
    return names["bind"]


def compile_launch(steps: Steps, visible: bool = False) -> Launch:
    """Builds the binaries too. With `visible`, buffers come from `torch.empty_strided`, which is
    slower, but lets the judge fence and poison them."""
    quick = torch_internals.EMPTY_STRIDED[steps.device.type]
    writer = _Writer(steps, partial(_visible_empty, steps.device) if visible else quick)
    writer.guards(steps.given)
    writer.addresses()
    writer.body()
    return writer.function()
