"""A `speedtrap.Problem` as an Op. Unlike other outside problems, it is tried around its sizes."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.dtypes import FLOATS, ITEM_SIZE, dtype_name, torch_dtype
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Function, Inputs
from speedtrap.formats.callables import files
from speedtrap.formats.callables.closure import copier
from speedtrap.formats.outside import drawing
from speedtrap.formats.outside.conditioning import has_nan
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.outside.operators import is_float, tensors_of
from speedtrap.formats.outside.problem import Checker, OutsideProblem
from speedtrap.formats.problem import Problem, Size, name_of
from speedtrap.formats.results import nested_as
from speedtrap.formats.source import Settings, defined_names, parse
from speedtrap.ops.inputs import arrange
from speedtrap.torch_internals import tree_map

_SMALL_BYTES = 1 << 25
"""Larger cases are tried on the problem's own values alone, with no size or stride changed."""


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


def _label(value: Any) -> Any:
    """As a case holds it. Its text must be the same in every process."""
    if isinstance(value, bool | int | float | str | None):
        return value
    return name_of(value, unnamed="function") if callable(value) else repr(value)


def _around(size: dict[str, int]) -> Iterator[dict[str, int]]:
    """Tiny and ragged sizes. Each size also changes alone, since the others may have to stay."""
    capped = {name: min(it, 130) for name, it in size.items()}
    yield from (
        dict.fromkeys(size, 1),
        {name: min(it, 3 + 2 * at) for at, (name, it) in enumerate(size.items())},
    )
    for base in (capped, size):
        yield from ({name: max(it + step, 1) for name, it in base.items()} for step in (-1, 1))
    for name, given in size.items():
        for other in (1, min(given, 33), max(given - 1, 1), given + 1, given + 8):
            yield capped | {name: other}
            yield size | {name: other}


class FunctionProblem(OutsideProblem):
    entry = own_entry = "kernel"
    layouts = ("", "transposed", "padded", "stepped")
    compares_changed_inputs = True
    trusts_checker = True

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        self._is_pickled = path.suffix == files.PROBLEM_SUFFIX
        names = self.problem.sizes[0]
        for name in settings.keys() - names.keys():
            raise unknown(f"{self.problem.name} size", name, names)
        self.name = self.task = path.stem if self.problem.name == "problem" else self.problem.name
        self.dims = tuple(
            it for it in names if all(type(row[it]) is int for row in self.problem.sizes)
        )
        self._labelled = {
            (name, _label(value)): value
            for row in self.problem.sizes
            for name, value in row.items()
        }
        if any(
            self._labelled[name, _label(it)] != it
            for row in self.problem.sizes
            for name, it in row.items()
        ):
            raise UsageError("two values in sizes have the same name; give each a name of its own")
        self._takes: dict[str, bool] = {}
        self._copiers: dict[int, tuple[Function, Callable[[], nn.Module]]] = {}

    @cached_property
    def problem(self) -> Problem:
        if self._is_pickled:
            with self.own_code():
                found = files.read(self.source)
        else:
            found = self.module.PROBLEM
        if not isinstance(found, Problem):
            raise UsageError(f"PROBLEM in {self.source} is not a speedtrap.Problem")
        return found

    def load_code(self) -> None:
        _ = self.problem

    def module_settings(self) -> Settings:
        """`--set` changes sizes, and not the file's constants."""
        return {}

    def sources(self) -> list[Path]:
        return [files.source_of(self.source)] if self._is_pickled else super().sources()

    def entry_in(self, path: Path) -> str:
        """The one named `kernel` or as the problem is; else the one that nothing else calls."""
        try:
            tree = parse(path)
        except (SyntaxError, ValueError):
            return self.entry  # The worker reports the error, with its place.
        if path.samefile(self.source):
            raise UsageError(f"{path} is the problem; a kernel needs a file of its own")
        own = [
            it
            for it in tree.body
            if isinstance(it, ast.FunctionDef)
            and "jit" not in "".join(map(ast.unparse, it.decorator_list))
        ]
        jitted = {it.name for it in tree.body if isinstance(it, ast.FunctionDef) and it not in own}
        for name in (self.entry, self.name, self.source.stem):
            if name in defined_names(tree) - jitted and not _is_imported(tree, name):
                return name
        called = {
            it.id
            for each in tree.body
            if isinstance(each, ast.FunctionDef | ast.ClassDef)
            for it in ast.walk(each)
            if isinstance(it, ast.Name)
        }
        public = [it.name for it in own if it.name not in called and not it.name.startswith("_")]
        if len(public) != 1:
            raise UsageError(f"{path} must define a function named `{self.entry}` or `{self.name}`")
        return public[0]

    def settable(self) -> list[str]:
        return [*self.problem.sizes[0]]

    def _case_of(self, size: Size, dtype: str) -> Case:
        for dim in self.dims:
            if type(size[dim]) is not int or size[dim] < 0:
                raise UsageError(f"{dim} must be a whole number, not {size[dim]!r}")
        options = {name: _label(it) for name, it in size.items() if name not in self.dims}
        return Case({dim: size[dim] for dim in self.dims}, dtype, "", GIVEN, options)

    def case(self, sizes: Sequence[int], dtype: str, **fields: Any) -> Case:
        size = {
            **self.problem.sizes[0],
            **self.settings,
            **dict(zip(self.dims, sizes, strict=True)),
        }
        return self._case_of(size, dtype).but(**fields)

    def _size_of(self, case: Case) -> Size:
        options = {name: self._labelled.get((name, it), it) for name, it in case.options.items()}
        return case.shape | options

    def given_cases(self, dtype: str, timed: bool) -> list[Case]:
        return [
            *dict.fromkeys(
                self._case_of({**it, **self.settings}, dtype) for it in self.problem.sizes
            )
        ]

    def settings_of(self, case: Case) -> Settings:
        return case.shape | case.options

    def _call_inputs(self, case: Case, dtype: str) -> Sequence[Any]:
        with _default_dtype(torch_dtype(dtype)):
            made = self.problem.inputs(**self._size_of(case))
        if isinstance(made, dict):
            bound = inspect.signature(
                getattr(self.problem.reference, "forward", self.problem.reference)
            ).bind(**made)
            bound.apply_defaults()
            return bound.args
        return made if isinstance(made, tuple | list) else [made]

    @cached_property
    def _first_floats(self) -> list[str | None]:
        """The dtype of the first float input, under two default dtypes."""
        case = min(self.given_cases("fp32", timed=False), key=lambda it: sum(it.shape.values()))

        def first_float(default: str, device: str) -> str | None:
            with (
                self.own_code(),
                drawing.seeded(0, "cpu"),
                torch.device(device),
                drawing.placed(device),
            ):
                names = (dtype_name(x.dtype) for x in tensors_of(self._call_inputs(case, default)))
                return next((it for it in names if it in ITEM_SIZE), None)

        for device in ("meta", "cpu"):
            with suppress(UsageError):
                return [first_float(it, device) for it in ("fp32", "bf16")]
        return [first_float("fp32", "cuda" if torch.cuda.is_available() else "cpu")] * 2

    @property
    def casts(self) -> bool:  # type: ignore[override]
        """Whether `inputs` leaves the dtype to the judge."""
        return len({*self._first_floats}) > 1 or self._first_floats[0] is None

    @cached_property
    def dtypes(self) -> tuple[str, ...]:  # type: ignore[override]
        """The default comes first: that of the inputs or the weights, as they were written."""
        if not self.casts:
            return (str(self._first_floats[0]),)
        weights = (dtype_name(x.dtype) for x in self._new_copy(self.problem.reference).parameters())
        return (*dict.fromkeys([next((it for it in weights if it in FLOATS), "fp32"), *FLOATS]),)

    def given_inputs(self, case: Case, seed: int) -> Sequence[Any]:
        return self._call_inputs(case, case.dtype if self.casts else "fp32")

    def arranged(self, inputs: list[Any], case: Case) -> Inputs:
        """They have their dtypes already."""
        least = 2 if case.layout == "transposed" else 1

        def laid_out(x: Any) -> Any:
            fits = case.layout and is_float(x) and x.itemsize > 1 and x.dim() >= least
            return arrange(x, case.layout) if fits else x

        return tuple(tree_map(laid_out, inputs))

    def input_names(self) -> list[str]:
        function = self.problem.reference
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(function, "forward", function)).parameters
            return [it.name for it in parameters.values() if it.kind < it.VAR_POSITIONAL]
        return []

    def new_model(self, case: Case) -> nn.Module:
        return self._new_copy(self.problem.reference)

    def new_solution(self, loaded: Function, case: Case) -> nn.Module:
        return self._new_copy(loaded)

    def _new_copy(self, function: Function) -> nn.Module:
        if id(function) not in self._copiers:  # The entry keeps it, and so its id, alive.
            self._copiers[id(function)] = function, copier(function)
        return self._copiers[id(function)][1]()

    def checker(self, case: Case, seed: int, device: str) -> Checker | None:
        if (accept := self.problem.accept) is None:
            return None

        def accepts(outputs: Sequence[Tensor]) -> bool:
            # On a GPU, an index out of range would end the judge's own context.
            place = device if all(x.is_floating_point() for x in outputs) else "cpu"
            inputs = self.make_inputs(case, seed, device)
            with self.own_code():
                template = self.model(case, device)(*self.make_inputs(case, seed, device))
                inputs, template = tree_map(
                    lambda x: x.to(place) if isinstance(x, Tensor) else x, (inputs, template)
                )
                try:
                    return bool(accept(inputs, nested_as(template, iter(outputs))))
                except (AssertionError, IndexError, RuntimeError):  # It may refuse by raising.
                    return False

        return accepts

    def takes(self, case: Case, device: str) -> bool:
        """Not a size or a layout on which `inputs` or the reference raises or gives NaN."""
        plain = case.plain().but(distribution=GIVEN)
        if str(plain) not in self._takes:
            try:
                outputs = self.run(plain, self.make_inputs(plain, 0, device))
                given = plain in self.given_cases(case.dtype, timed=False)
                self._takes[str(plain)] = given or not has_nan(outputs)
            except UsageError:
                self._takes[str(plain)] = False
        return self._takes[str(plain)]

    def is_small(self, case: Case) -> bool:
        self.bytes(case)
        return 0 < self._sizes[str(case.plain().but(distribution=GIVEN))] <= 1 << 22

    def _reduced(self, case: Case, device: str) -> Case:
        """Halves the largest size that can be halved, until the case is quick to judge."""
        while self.bytes(case) > _SMALL_BYTES:
            by_size = sorted(
                (it for it in self.dims if case.shape[it] > 1), key=lambda it: -case.shape[it]
            )
            halved = (case.but(shape=case.shape | {it: case.shape[it] // 2}) for it in by_size)
            smaller = next((it for it in halved if self.takes(it, device)), None)
            if smaller is None:
                break
            case = smaller
        return case

    def cases_around(self, named: Sequence[Case], device: str) -> list[Case]:
        """Around the smallest case of each dtype and set of options; and, for each other case, one
        whose sizes are one more."""
        cases: list[Case] = []
        for case in sorted(named, key=self.bytes):
            is_first = not any((it.dtype, it.options) == (case.dtype, case.options) for it in cases)
            self.survey(case, device)  # An error at a size that was named is the user's to see.
            near = [case.but(shape={dim: it + 1 for dim, it in case.shape.items()})]
            if is_first:
                small = self._reduced(case, device)
                near += [small.but(shape=it) for it in _around(small.shape)]
                near += [small.but(layout=it) for it in self.layouts[1:]]
                cases += [small, *self.stronger(small, device)]
            cases += [case, *(it for it in dict.fromkeys(near) if self.takes(it, device))]
        return sorted(
            dict.fromkeys(cases),
            key=lambda it: (it.distribution != GIVEN, bool(it.layout), self.bytes(it)),
        )

    def flops(self, case: Case) -> int | None:
        if self.problem.flops is None or case.direction == BACKWARD:
            return super().flops(case)
        with self.own_code():
            return int(self.problem.flops(**self._size_of(case)))


def _is_imported(tree: ast.Module, name: str) -> bool:
    """A kernel's file may import the reference, to fall back on it or to test against it."""
    imports = (it for it in tree.body if isinstance(it, ast.Import | ast.ImportFrom))
    return name != FunctionProblem.entry and any(
        (alias.asname or alias.name) == name for it in imports for alias in it.names
    )
