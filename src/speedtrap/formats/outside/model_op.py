"""Builds a problem's inputs and models, alike in the judge and in a worker."""

import re
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import (
    AbstractContextManager,
    ExitStack,
    contextmanager,
    nullcontext,
    redirect_stdout,
    suppress,
)
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.dtypes import torch_dtype
from speedtrap.core.errors import SpeedtrapError, Unavailable, UsageError
from speedtrap.core.op import Function, Inputs, Op
from speedtrap.formats.blame import describe
from speedtrap.formats.gradients.passes import Differentiable
from speedtrap.formats.gradients.probing import differentiate, requiring_gradients
from speedtrap.formats.outside import drawing, state, weights
from speedtrap.formats.outside.calling import (
    Baseline,
    Hints,
    caller,
    step_count,
    with_changed_inputs,
)
from speedtrap.formats.outside.distributions import GIVEN, VARIED
from speedtrap.formats.outside.operators import is_float, tensors_of
from speedtrap.formats.outside.parameters import parameters_of
from speedtrap.formats.outside.survey import Survey, survey
from speedtrap.formats.results import leaves
from speedtrap.formats.source import Settings, run_module, with_imports
from speedtrap.formats.switches import NO_SHORTCUTS, Switches
from speedtrap.torch_internals import tree_map

_TASK_STEMS = ("reference", "func_forward", "func_backward")
_WEIGHT_SEED = 42
_LARGEST_KEPT_COPY = 1 << 26
"""In elements. A larger model is widened anew for each run."""


def device_of(inputs: Inputs) -> str:
    return next((x.device.type for x in tensors_of(inputs)), "cpu")


def _on_the_cpu() -> AbstractContextManager[Any]:
    """Only where needed, since `from_pretrained` takes a device context for a device map."""
    return nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu")


def _model_key(case: Case) -> str:
    return str(case.plain().but(distribution=VARIED if case.distribution == VARIED else GIVEN))


class ModelOp(Op):
    """A format says how to make the inputs, the problem's model and a solution's model."""

    dims: tuple[str, ...] = ()
    least_work = False
    own_entry: str
    """What stands for a solution when the problem is checked against itself."""
    configuration = "config_forward.json"
    casts = True
    """Whether a case's dtype is imposed on the floats, or is what the problem makes anyway."""
    compares_changed_inputs = False
    """Whether an input that the problem changes in place is one of its results."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.source, self.settings = path, settings
        task = path.parent if path.stem in _TASK_STEMS else path.with_suffix("")
        self.name = task.name
        level = re.fullmatch(r"level_?(\d+)", task.parent.name)
        number = re.match(r"(?:task_)?(\d+)(?:_|$)", self.name)
        self.level, self.task = level and level[1], number[1] if number else self.name
        self.folders = [path.parent]
        """Where its imports are looked for."""
        self._model: tuple[str, nn.Module] | None = None
        self._bound: tuple[str, nn.Module, state.Snapshot] | None = None
        self._surveys: dict[str, Survey] = {}
        self._differentiable: dict[str, Differentiable] = {}
        self._sizes: dict[str, int] = {}
        self._default_dtype = torch.float32
        self._widened: dict[torch.dtype, nn.Module] = {}
        self._switches: Switches | None = Switches()
        """As its code has left them. None while they are those of the process."""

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
        beside = (self.source.with_name(name) for name in ("task.yml", self.configuration))
        return [*with_imports(self.source, self.folders), *filter(Path.is_file, beside)]

    def entry_in(self, path: Path) -> str:
        """What a solution in that Python file defines."""
        return self.own_entry if path.samefile(self.source) else self.entry

    def input_names(self) -> list[str]:
        """As far as they are known."""
        return []

    def module_path(self) -> Path:
        """The Python file of its code."""
        return self.source

    def module_settings(self) -> Settings:
        """The constants to change in the problem's file, and in a solution's."""
        return self.settings

    def load_code(self) -> None:
        """Call it outside every mode of ours."""
        _ = self.module

    def shared_names(self) -> dict[str, Any]:
        """What a solution may use without defining or importing it."""
        return {}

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
    def _own_switches(self) -> Iterator[None]:
        if (switches := self._switches) is None:
            yield
            return
        with switches.applied():
            self._switches = None
            try:
                yield
            finally:
                self._switches = Switches.current()

    def adopt_process(self) -> None:
        """A solution runs as it would after the problem's file in a fresh interpreter."""
        Switches().apply()
        self._switches = None
        self.load_code()

    @contextmanager
    def own_code(self) -> Iterator[None]:
        """What goes wrong in here is the problem's fault, and no kernel's."""
        try:
            with (
                redirect_stdout(sys.stderr),
                torch.no_grad(),
                self._own_default_dtype(),
                self._own_switches(),
            ):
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
            with self.own_code(), _on_the_cpu(), drawing.seeded(_WEIGHT_SEED, "cpu"):
                return run_module(self.module_path(), "problem", self.module_settings())
        finally:
            del sys.path[: len(folders)]
            for name in set(sys.modules) - before:
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
                if file and Path(file).parent in self.folders and file != str(self.source):
                    del sys.modules[name]

    def _dtype(self, case: Case) -> torch.dtype | None:
        return torch_dtype(case.dtype) if self.casts else None

    def make_inputs(self, case: Case, seed: int, device: str) -> Inputs:
        self.load_code()
        inputs = []
        with self.own_code(), NO_SHORTCUTS.applied():
            for step in range(step_count(case)):
                own = (seed + step * 7919) % 2**31  # Tasks hand it to NumPy, too.
                make = lambda own=own: self.given_inputs(case, own)  # noqa: E731
                inputs += drawing.draw(make, case.distribution, own, device)
        if case.direction != BACKWARD:
            return self.arranged(inputs, case)
        upstream = self.differentiable(case, device).upstream(case, seed, device)
        return (*self.arranged(inputs, case), upstream)

    def arranged(self, inputs: list[Any], case: Case) -> Inputs:
        """In the case's dtype and layout."""
        dtype = self._dtype(case)
        return tuple(tree_map(lambda x: x.to(dtype) if dtype and is_float(x) else x, inputs))

    def _built(self, new: Callable[[], nn.Module], blanks: frozenset[weights.Blank]) -> nn.Module:
        with drawing.seeded(_WEIGHT_SEED, "cpu"), _on_the_cpu(), weights.varying(blanks):
            model = new()
        weights.vary_the_rest(model, blanks)
        return model

    def _blanks(self, case: Case, device: str) -> frozenset[weights.Blank]:
        varied = case.distribution == VARIED
        return self.survey(case, device).blanks if varied else frozenset()

    def model(self, case: Case, device: str) -> nn.Module:
        """The problem's own model. Only the last one is kept, as they can be large."""
        if not self._model or self._model[0] != f"{device} {_model_key(case)}":
            blanks, self._model, self._widened = self._blanks(case, device), None, {}
            with self.own_code():
                model = self._built(lambda: self.new_model(case), blanks)
                state.without_dropout(model, state.uses_batch_statistics(model))
                state.move(model, device, self._dtype(case))
            self._model = f"{device} {_model_key(case)}", model
        return self._model[1]

    def _widened_model(self, case: Case, device: str, dtype: torch.dtype) -> nn.Module:
        model = self.model(case, device)
        held = [*model.parameters(), *model.buffers(), *state.state_of(model).values()]
        if all(state.widen(x.new_empty(0), dtype).dtype == x.dtype for x in held):
            return model
        if not (wide := self._widened.get(dtype)):
            with self.own_code():
                wide = state.convert(deepcopy(model), lambda x: state.widen(x, dtype))
            if sum(x.numel() for x in held) <= _LARGEST_KEPT_COPY:
                self._widened[dtype] = wide
        return wide

    def run(
        self,
        case: Case,
        inputs: Inputs,
        *modes: AbstractContextManager[Any],
        widened: torch.dtype | None = None,
    ) -> list[Tensor]:
        """The problem's own outputs, under modes that change its arithmetic."""
        device = device_of(inputs)
        hints = self.hints(case, device)
        model = self._widened_model(case, device, widened) if widened else self.model(case, device)
        snapshot = state.Snapshot(model)
        call = caller(model, snapshot, case, device, hints)
        try:
            with ExitStack() as stack:
                for it in (
                    self.own_code(),
                    drawing.seeded(0, device),
                    drawing.placed(device),
                    *modes,
                ):
                    stack.enter_context(it)
                result = call(*inputs)
            return [x.clone() if hints.state else x for x in leaves(result)]
        finally:
            snapshot.restore()

    def survey(self, case: Case, device: str) -> Survey:
        given = case.plain().but(distribution=GIVEN)
        if str(given) not in self._surveys:
            model, inputs = self.model(given, device), self.make_inputs(given, 0, device)
            with self.own_code(), drawing.seeded(0, device), drawing.placed(device):
                self._surveys[str(given)] = survey(
                    model, inputs, device, self.compares_changed_inputs
                )
        return self._surveys[str(given)]

    def differentiable(self, case: Case, device: str) -> Differentiable:
        given = case.plain().but(distribution=GIVEN)
        if str(given) not in self._differentiable:
            model, inputs = self.model(given, device), self.make_inputs(given, 0, device)
            hints, writable = self.hints(given, device), self.survey(given, device).changed
            with self.own_code(), drawing.seeded(0, device), drawing.placed(device):
                marked = requiring_gradients(lambda: self.given_inputs(given, 0), device)
                snapshot = state.Snapshot(model)
                found = differentiate(
                    with_changed_inputs(model, hints), model, inputs, marked, writable
                )
                snapshot.restore()
            self._differentiable[str(given)] = found
        return self._differentiable[str(given)]

    def sketch(self, case: Case) -> tuple[list[Tensor], list[Tensor]]:
        """Its inputs and weights with no memory behind them; none where its code needs values."""
        self.load_code()
        inputs: list[Tensor] = []
        held: list[Tensor] = []
        with suppress(UsageError), self.own_code(), torch.device("meta"), drawing.placed("meta"):
            inputs = tensors_of(list(self.given_inputs(case, 0)))
            model = self.new_model(case)
            held = [*model.parameters(), *state.state_of(model).values()]
        return inputs, held

    def hints(self, case: Case, device: str) -> Hints:
        found = self.survey(case, device)
        rewind = found.random or found.remembers or found.lends
        changed = found.changed if self.compares_changed_inputs else ()
        wanted = self.differentiable(case, device) if case.direction else None
        blanks = self._blanks(case, device)
        return Hints(found.state, rewind, blanks, found.lends, changed, found.returns, wanted)

    def uses_up_inputs(self, case: Case, device: str) -> bool:
        return case.direction == BACKWARD or bool(self.hints(case, device).changed)

    def writable(self, case: Case, device: str) -> set[int]:
        found = self.survey(case, device)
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
