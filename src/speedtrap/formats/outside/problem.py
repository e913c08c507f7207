"""What all outside formats share: a PyTorch model and its inputs, made into an Op."""

import re
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from copy import deepcopy
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from speedtrap.core.case import Case
from speedtrap.core.dtypes import torch_dtype
from speedtrap.core.errors import SpeedtrapError, Unavailable, UsageError
from speedtrap.core.op import Function, Inputs, Op, Reference
from speedtrap.formats.blame import describe
from speedtrap.formats.outside import drawing, state, weights
from speedtrap.formats.outside.arithmetic import LONGEST_SUM, Float64, Sloppy
from speedtrap.formats.outside.calling import STEPS, VARIED, Baseline, Hints, caller, step_count
from speedtrap.formats.outside.drawing import GIVEN, LARGE, SIGNED, is_float
from speedtrap.formats.outside.parameters import parameters_of
from speedtrap.formats.outside.survey import Survey, survey, tensors_of
from speedtrap.formats.source import Settings, run_module, with_imports

_WEIGHT_SEED = 42
_SHORTEST_REDUCTION = 64
"""Leaves room for the few ulps of a fast exp or rsqrt, where nothing is summed."""


def _model_key(case: Case) -> str:
    return str(case.but(distribution=VARIED if case.distribution == VARIED else GIVEN))


class OutsideProblem(Op):
    """A format says how to make the inputs, the problem's model and a solution's model."""

    dims = ()
    least_work = False
    own_entry: str
    """What stands for a solution when the problem is checked against itself."""
    casts = True
    """Whether a case's dtype is imposed on the floats, or is what the problem makes anyway."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.source, self.settings = path, settings
        task = path.parent if path.stem in ("reference", "func_forward") else path.with_suffix("")
        self.name = task.name
        level = re.fullmatch(r"level_?(\d+)", task.parent.name)
        number = re.match(r"(?:task_)?(\d+)(?:_|$)", self.name)
        self.level, self.task = level and level[1], number[1] if number else self.name
        self.folders = [path.parent]
        """Where its imports are looked for."""
        self._model: tuple[str, nn.Module] | None = None
        self._bound: tuple[str, nn.Module, state.Snapshot] | None = None
        self._surveys: dict[str, Survey] = {}
        self._sizes: dict[str, int] = {}

    @abstractmethod
    def given_cases(self, dtype: str, timed: bool) -> list[Case]:
        """The sizes that the problem names for checking, or for timing."""

    @abstractmethod
    def given_inputs(self, case: Case, seed: int) -> Sequence[Any]: ...

    @abstractmethod
    def new_model(self, case: Case) -> nn.Module: ...

    @abstractmethod
    def new_solution(self, loaded: Function, case: Case) -> nn.Module: ...

    @abstractmethod
    def settable(self) -> list[str]:
        """The names that `--set` can change."""

    def sources(self) -> list[Path]:
        beside = (self.source.with_name(name) for name in ("task.yml", "config_forward.json"))
        return [*with_imports(self.source, self.folders), *filter(Path.is_file, beside)]

    def settings_of(self, case: Case) -> Settings:
        """The values of `--set` that leave only this case."""
        return parameters_of(case)

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """What goes wrong in here is the problem's fault, and no kernel's."""
        try:
            with redirect_stdout(sys.stderr), torch.no_grad():
                yield
        except SpeedtrapError:
            raise
        except (ModuleNotFoundError, torch.OutOfMemoryError, MemoryError) as error:
            remedy = "" if isinstance(error, ImportError) else "; shrink it with --set"
            reason = describe(error, self.source).partition(". ")[0]
            raise Unavailable(f"{self.name} cannot run here: {reason}{remedy}") from error
        except (Exception, SystemExit) as error:
            reason = describe(error, self.source).partition("\n")[0]
            raise UsageError(f"the problem {self.name} itself fails: {reason}") from error

    @cached_property
    def module(self) -> ModuleType:
        """Its neighbours leave `sys.modules` again, since many tasks have a `utils`."""
        folders, before = [*map(str, self.folders)], set(sys.modules)
        sys.path[:0] = folders
        try:
            with self.own_code(), drawing.seeded(_WEIGHT_SEED, "cpu"):
                return run_module(self.source, "problem", self.settings)
        finally:
            del sys.path[: len(folders)]
            for name in set(sys.modules) - before:
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
                if file and Path(file).parent in self.folders and file != str(self.source):
                    del sys.modules[name]

    def _dtype(self, case: Case) -> torch.dtype | None:
        return torch_dtype(case.dtype) if self.casts else None

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        dtype, inputs = self._dtype(case), []
        with self.own_code():
            for step in range(step_count(case)):
                own = (seed + step * 7919) % 2**31  # Tasks hand it to NumPy, too.
                make = lambda own=own: self.given_inputs(case, own)  # noqa: E731
                inputs += drawing.draw(make, case.distribution, own, device, case.dtype)
        return tuple(tree_map(lambda x: x.to(dtype) if dtype and is_float(x) else x, inputs))

    def _built(self, new: Callable[[], nn.Module], blanks: frozenset[weights.Blank]) -> nn.Module:
        with drawing.seeded(_WEIGHT_SEED, "cpu"), weights.varying(blanks):
            model = new()
        weights.vary_the_rest(model, blanks)
        return model

    def _blanks(self, case: Case, device: str) -> frozenset[weights.Blank]:
        varied = case.distribution == VARIED
        return self._survey(case, device).blanks if varied else frozenset()

    def model(self, case: Case, device: str) -> nn.Module:
        """The problem's own model. Only the last one is kept, as they can be large."""
        if not self._model or self._model[0] != f"{device} {_model_key(case)}":
            blanks, self._model = self._blanks(case, device), None
            with self.own_code():
                model = self._built(lambda: self.new_model(case), blanks)
                state.without_dropout(model, state.uses_batch_statistics(model))
                state.move(model, device, self._dtype(case))
            self._model = f"{device} {_model_key(case)}", model
        return self._model[1]

    def _survey_anew(self, case: Case, device: str) -> Survey:
        model, inputs = self.model(case, device), self.make_inputs(case, 0, device)
        with self.own_code(), drawing.seeded(0, device), drawing.placed(device):
            return survey(model, inputs, device)

    def _survey(self, case: Case, device: str) -> Survey:
        given = case.but(distribution=GIVEN)
        if str(given) not in self._surveys:
            self._surveys[str(given)] = self._survey_anew(given, device)
        return self._surveys[str(given)]

    def hints(self, case: Case, device: str) -> Hints:
        found = self._survey(case, device)
        return Hints(found.state, found.random or found.remembers, self._blanks(case, device))

    def writable(self, case: Case, device: str) -> set[int]:
        found = self._survey(case, device)
        return {
            at + step * found.inputs for at in found.writable for step in range(step_count(case))
        }

    def baseline(self, compile: Callable[[Function], Function]) -> Function:
        return Baseline(compile)

    def bind(self, loaded: Function, case: Case, device: str, hints: Hints) -> Function:
        if not self._bound or self._bound[0] != _model_key(case):
            self._bound = None
            with self.own_code():
                own = model = self._built(lambda: self.new_model(case), hints.blanks)
            if isinstance(loaded, Baseline):
                loaded(model)
            else:
                model = self._built(lambda: self.new_solution(loaded, case), hints.blanks)
                weights.share_weights(own, model)
            state.without_dropout(model, state.uses_batch_statistics(own))
            # In fp32 nothing is cast, so that a solution keeps the dtypes that it chose.
            state.move(model, device, None if case.dtype == "fp32" else self._dtype(case))
            self._bound = _model_key(case), model, state.Snapshot(model)
        return caller(*self._bound[1:], case, device, hints)

    def run(self, case: Case, inputs: Inputs, mode: Any, model: nn.Module | None = None) -> Any:
        """The problem's own outputs, under a mode that changes its arithmetic."""
        device = self._device_of(inputs)
        hints, model = self.hints(case, device), model or self.model(case, device)
        snapshot = state.Snapshot(model)
        call = caller(model, snapshot, case, device, hints)
        try:
            with self.own_code(), drawing.seeded(0, device), drawing.placed(device), mode:
                result = call(*inputs)
            return [x.clone() if hints.state else x for x in tensors_of(result)]
        finally:
            snapshot.restore()

    @staticmethod
    def _device_of(inputs: Inputs) -> str:
        return next((x.device.type for x in tensors_of(inputs)), "cpu")

    def eager(self, *inputs: Any) -> Any:
        case = self.bench_cases(self.dtypes[0], "cpu")[0]
        return self.model(case, self._device_of(inputs))(*inputs)

    def peer_on(self, case: Case, inputs: Inputs, precision: str) -> Any:
        return self.run(case, inputs, Sloppy(precision))

    def _exact(self, case: Case, inputs: Inputs, device: str) -> list[Tensor]:
        def widened(x: Any) -> Any:
            return x.double() if is_float(x) and x.itemsize > 1 else x

        with self.own_code():
            wide = state.move(deepcopy(self.model(case, device)), device, torch.float64)
            wide_inputs = tree_map(widened, inputs)
        try:
            return list(self.run(case, wide_inputs, Float64(), wide))
        except UsageError:  # It reinterprets bits, or uses an operator that has no float64 form.
            return list(self.run(case, inputs, nullcontext()))

    def reference(self, case: Case, inputs: Inputs) -> list[Reference]:
        device = self._device_of(inputs)
        found, outputs = self._survey(case, device), self._exact(case, inputs, device)
        names = [""] * len(outputs)
        if case.distribution == STEPS:
            groups = [*dict.fromkeys(state.group_name(name) for name, _ in found.state)]
            each = (len(outputs) - len(groups)) // step_count(case)
            names = [
                f"the output of step {at // each + 1}" for at in range(each * step_count(case))
            ]
            names += [f"the state `{group}`" for group in groups]
        reduction = min(max(found.reduction, _SHORTEST_REDUCTION), LONGEST_SUM)
        return [
            Reference(
                x.double(),
                reduction=reduction,
                ulps=None if is_float(x) or found.flops else 0,
                name=name,
            )
            for x, name in zip(outputs, names, strict=True)
        ]

    def _in_domain(self, case: Case, device: str) -> bool:
        try:
            return self._survey_anew(case, device).finite
        except UsageError:
            return False

    def stronger(self, case: Case, device: str) -> list[Case]:
        """The same sizes with signed and large inputs, where the problem's results stay finite,
        with varied weights where it has blank ones, and over several steps where it has state."""
        found = self._survey(case, device)

        def first_possible(*kinds: str) -> list[str]:
            possible = (it for it in kinds if self._in_domain(case.but(distribution=it), device))
            return [*islice(possible, 1)]

        kinds = first_possible(SIGNED)
        if not kinds and found.inputs > 1:
            kinds = [it for at in range(found.inputs) for it in first_possible(f"{SIGNED}:{at}")]
        kinds += first_possible(f"{SIGNED}+{LARGE}", LARGE)
        kinds += [VARIED] * bool(found.blanks) + [STEPS] * bool(found.state)
        return [case.but(distribution=kind) for kind in kinds]

    def check_cases(self, dtype: str, device: str) -> list[Case]:
        given = self.given_cases(dtype, timed=False)
        return [it for case in given for it in (case, *self.stronger(case, device))]

    def probes_on(self, case: Case, device: str) -> list[Case]:
        return [case, *self.stronger(case, device)]

    def bench_cases(self, dtype: str, device: str) -> list[Case]:
        return self.given_cases(dtype, timed=True)

    def default_dtype(self, device: str) -> str:
        return self.dtypes[0]

    def sketch(self, case: Case) -> tuple[list[Tensor], list[Tensor]]:
        """Its inputs and weights with no memory behind them; none if its code needs values."""
        try:
            with self.own_code(), torch.device("meta"), drawing.placed("meta"):
                model = self.new_model(case)
                held = [*model.parameters(), *state.state_of(model).values()]
                return tensors_of(list(self.given_inputs(case, 0))), held
        except UsageError:
            return [], []

    def flops(self, case: Case) -> int | None:
        found = self._surveys.get(str(case.but(distribution=GIVEN)))
        return (found.flops or None) if found else None

    def bytes(self, case: Case) -> int:
        """Its outputs count once it has run."""
        key, dtype = str(case.but(distribution=GIVEN)), self._dtype(case)
        if key not in self._sizes:
            sizes = [
                (x.numel(), dtype if dtype and is_float(x) else x.dtype)
                for x in chain(*self.sketch(case))
            ]
            self._sizes[key] = sum(count * kind.itemsize for count, kind in sizes)
        found = self._surveys.get(key)
        return found.bytes if found else self._sizes[key]
