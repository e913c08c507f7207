"""Builds a problem's inputs and models, alike in the judge and in a worker."""

import re
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map

from speedtrap.core.case import Case
from speedtrap.core.dtypes import torch_dtype
from speedtrap.core.errors import SpeedtrapError, Unavailable, UsageError
from speedtrap.core.op import Function, Inputs, Op
from speedtrap.formats.blame import describe
from speedtrap.formats.outside import drawing, state, weights
from speedtrap.formats.outside.calling import VARIED, Baseline, Hints, caller, step_count
from speedtrap.formats.outside.drawing import GIVEN, is_float
from speedtrap.formats.outside.parameters import parameters_of
from speedtrap.formats.outside.survey import Survey, survey
from speedtrap.formats.source import Settings, run_module, with_imports

_WEIGHT_SEED = 42


def _model_key(case: Case) -> str:
    return str(case.but(distribution=VARIED if case.distribution == VARIED else GIVEN))


class ModelOp(Op):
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
        self._default_dtype = torch.float32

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
    def _own_default_dtype(self) -> Iterator[None]:
        """One that a solution or the caller has set would change the inputs on one side only."""
        outer, own = torch.get_default_dtype(), self._default_dtype
        torch.set_default_dtype(own)
        try:
            yield
        finally:
            self._default_dtype = torch.get_default_dtype()
            if self._default_dtype == own:
                torch.set_default_dtype(outer)

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """What goes wrong in here is the problem's fault, and no kernel's."""
        try:
            with redirect_stdout(sys.stderr), torch.no_grad(), self._own_default_dtype():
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
            with self.own_code(), torch.device("cpu"), drawing.seeded(_WEIGHT_SEED, "cpu"):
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
        dtype, inputs, _ = self._dtype(case), [], self.module  # Loaded under no mode of ours.
        with self.own_code():
            for step in range(step_count(case)):
                own = (seed + step * 7919) % 2**31  # Tasks hand it to NumPy, too.
                make = lambda own=own: self.given_inputs(case, own)  # noqa: E731
                inputs += drawing.draw(make, case.distribution, own, device, case.dtype)
        return tuple(tree_map(lambda x: x.to(dtype) if dtype and is_float(x) else x, inputs))

    def _built(self, new: Callable[[], nn.Module], blanks: frozenset[weights.Blank]) -> nn.Module:
        with drawing.seeded(_WEIGHT_SEED, "cpu"), torch.device("cpu"), weights.varying(blanks):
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
        rewind = found.random or found.remembers or found.lends
        return Hints(found.state, rewind, self._blanks(case, device), found.lends)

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
