"""KernelBench: `Model`, `get_inputs` and `get_init_inputs`, solved by a class `ModelNew`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from speedtrap.core.case import Case
from speedtrap.core.errors import BuildError, unknown
from speedtrap.core.op import Function
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.outside.parameters import as_options
from speedtrap.formats.outside.problem import OutsideProblem
from speedtrap.formats.source import Settings, constants, parse


class KernelBenchProblem(OutsideProblem):
    entry = "ModelNew"
    own_entry = "Model"

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        known = self.settable()
        for name in settings.keys() - known:
            raise unknown(f"{self.name} setting", name, known)

    def settable(self) -> list[str]:
        return constants(parse(self.source))

    def given_cases(self, dtype: str, timed: bool) -> list[Case]:
        """Its one case goes by the shape of its first input."""
        case = Case({}, dtype, distribution=GIVEN, options=as_options(self.settings))
        sizes = next((x.shape for x in self.sketch(case)[0]), ())
        return [case.but(shape={f"dim{at}": size for at, size in enumerate(sizes)})]

    def shared_names(self) -> dict[str, Any]:
        """KernelBench runs a solution in its problem's namespace. Here it gets a copy, so that it
        cannot redefine the problem."""
        names = vars(self.module).items()
        return {name: it for name, it in names if name != self.entry and not name.startswith("__")}

    def settings_of(self, case: Case) -> Settings:
        return self.settings

    def given_inputs(self, case: Case, seed: int) -> Sequence[Any]:
        inputs: Sequence[Any] = self.module.get_inputs()
        return inputs

    def _arguments(self) -> Sequence[Any]:
        return getattr(self.module, "get_init_inputs", list)() or ()

    def new_model(self, case: Case) -> nn.Module:
        model: nn.Module = self.module.Model(*self._arguments())
        return model

    def new_solution(self, loaded: Function, case: Case) -> nn.Module:
        model = loaded(*self._arguments())
        if not isinstance(model, nn.Module):
            raise BuildError(f"{self.entry} must be a torch.nn.Module")
        return model
