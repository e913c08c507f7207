"""AI CUDA Engineer and robust-kbench: a `Model` that hands its weights to `module_fn` or
`forward_fn`. A solution exports a `forward` that takes that function's place."""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from torch import nn

from speedtrap.core.case import BACKWARD, Case
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Function
from speedtrap.formats.outside.calling import Calling
from speedtrap.formats.outside.kernelbench import KernelBenchProblem
from speedtrap.formats.outside.parameters import case_of, parameters_of
from speedtrap.formats.source import Settings, read_text


def _takes(function: Callable[..., Any]) -> list[str]:
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return [it.name for it in inspect.signature(function).parameters.values() if it.kind in named]


def _call(function: Callable[..., Any], case: Case) -> Any:
    given = parameters_of(case)
    return function(**{name: given[name] for name in _takes(function) if name in given})


class FunctionalTask(KernelBenchProblem):
    entry = "forward"

    @property
    def own_entry(self) -> str:  # type: ignore[override]
        return "forward_fn" if hasattr(self.module, "forward_fn") else "module_fn"

    @cached_property
    def _by_keywords(self) -> bool:
        """robust-kbench passes sizes as arguments, where the older tasks have constants."""
        return not hasattr(self.module, "get_init_inputs")

    def settable(self) -> list[str]:
        takers = (self.module.get_inputs, self.module.Model) if self._by_keywords else ()
        rows = self._configurations("single") if self._by_keywords else []
        listed = [name for row in rows for name in row]
        return super().settable() + listed + [name for taker in takers for name in _takes(taker)]

    def _configurations(self, kind: str) -> list[dict[str, Any]]:
        path = self.source.with_name(self.configuration)
        try:
            lists = json.loads(read_text(path)) if path.exists() else {}
            parts = [
                lists.get(f"{kind}_{it}_configs") or [{}] for it in ("input", "init", "shared")
            ]
            return [{**inputs, **init, **shared} for inputs, init, shared in product(*parts)]
        except (ValueError, AttributeError, TypeError) as error:
            raise UsageError(f"{path} does not hold lists of configurations: {error}") from None

    def given_cases(self, dtype: str, timed: bool) -> list[Case]:
        if not self._by_keywords:
            return super().given_cases(dtype, timed)
        more = [] if timed else [it for it in self._configurations("multi") if it]
        rows = self._configurations("single") + more
        return [*dict.fromkeys(case_of({**row, **self.settings}, dtype) for row in rows)]

    def settings_of(self, case: Case) -> Settings:
        return parameters_of(case) if self._by_keywords else self.settings

    def given_inputs(self, case: Case, seed: int) -> Sequence[Any]:
        inputs: Sequence[Any] = _call(self.module.get_inputs, case)
        return inputs

    def new_model(self, case: Case) -> nn.Module:
        model = _call(self.module.Model, case) if self._by_keywords else super().new_model(case)
        return Calling(getattr(self.module, self.own_entry), model)

    def new_solution(self, loaded: Function, case: Case) -> nn.Module:
        with self.own_code():
            return Calling(loaded, self.new_model(case).get_submodule("inner"))


class BackwardTask(FunctionalTask):
    """robust-kbench's func_backward.py. A solution exports a `backward`, which the task's own
    `AutogradFunction` calls."""

    entry = "backward"
    configuration = "config_backward.json"
    directions = (BACKWARD,)

    def entry_in(self, path: Path) -> str:
        if path.samefile(self.source):
            raise UsageError(f"{path} is the task; a solution defines a function `backward`")
        return self.entry

    def new_solution(self, loaded: Function, case: Case) -> nn.Module:
        with self.own_code():
            self.module.AutogradFunction.backward_fn = loaded
        return super().new_solution(self.module.AutogradFunction.apply, case)
