"""GPU MODE: `generate_input` and `ref_kernel`, solved by `custom_kernel`. Its sizes are in the
task.yml beside it."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from speedtrap.core.case import Case
from speedtrap.core.dtypes import ITEM_SIZE, dtype_name, lowest_class
from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.op import Function
from speedtrap.formats.outside.arithmetic import RoundedOperands, round_to
from speedtrap.formats.outside.calling import Calling
from speedtrap.formats.outside.drawing import placed
from speedtrap.formats.outside.operators import PRODUCTS, name_of, tensors_of
from speedtrap.formats.outside.parameters import case_of, parameters_of
from speedtrap.formats.outside.problem import Checker, OutsideProblem
from speedtrap.formats.results import nested_as
from speedtrap.formats.source import Settings, read_text
from speedtrap.torch_internals import tree_map_only

_MOST_PRODUCTS_TRIED = 8


def _read_task(path: Path) -> dict[str, list[dict[str, Any]]]:
    import yaml

    try:
        task = yaml.safe_load(read_text(path)) if path.exists() else {}
        return {key: [*map(dict, task.get(key) or ())] for key in ("files", "tests", "benchmarks")}
    except (yaml.YAMLError, AttributeError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise UsageError(f"{path} is not a task file: {reason}") from None


def _accepts(verdict: Any) -> bool:
    """Checkers return a flag and a message; older ones only their complaints."""
    if isinstance(verdict, tuple):
        return bool(verdict[0])
    return not verdict if isinstance(verdict, str | list | None) else bool(verdict)


class _OneProductInBf16(RoundedOperands):
    def __init__(self, which: int) -> None:
        super().__init__(round_to(torch.bfloat16))
        self._before = which

    def operands(self, func: Any, args: Any) -> Any:
        self._before -= bool(PRODUCTS.fullmatch(name_of(func)))
        return super().operands(func, args) if self._before == -1 else args


class GpuModeTask(OutsideProblem):
    entry = "custom_kernel"
    own_entry = "ref_kernel"
    casts = False

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, settings)
        self._task = _read_task(path.with_name("task.yml"))
        listed = (path.parent / str(file.get("source", "")) for file in self._task["files"])
        others = [file.parent.resolve() for file in listed if file.is_file()]
        self.folders = [*dict.fromkeys([path.parent, *(others or [path.parent.parent])])]
        self._allows_bf16: dict[str, bool] = {}

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self.module.generate_input).parameters)

    @cached_property
    def dtypes(self) -> tuple[str, ...]:  # type: ignore[override]
        """The one that its first float input has."""
        case = self.given_cases("fp32", timed=False)[0]
        device = "cuda" if torch.cuda.is_available() else "cpu"
        inputs = self.sketch(case)[0] or tensors_of(self.make_inputs(case, 0, device))
        names = (dtype_name(x.dtype) for x in inputs)
        return (next((name for name in names if name in ITEM_SIZE), "fp32"),)

    def settable(self) -> list[str]:
        return [name for name in self._parameters if name != "seed"]

    def given_cases(self, dtype: str, timed: bool) -> list[Case]:
        for name in self.settings.keys() - self.settable():
            raise unknown(f"{self.name} setting", name, self.settable())
        tests, benchmarks = self._task["tests"], self._task["benchmarks"]
        rows = (benchmarks or tests if timed else tests or benchmarks) or [{}]
        rows = [{**row, **self.settings} for row in rows]
        for name, parameter in self._parameters.items():
            needed = parameter.default is parameter.empty and parameter.kind < parameter.VAR_KEYWORD
            if needed and name != "seed" and any(name not in row for row in rows):
                raise UsageError(f"no task.yml gives {name} for {self.name}; add --set {name}=…")
        unseeded = ({key: it for key, it in row.items() if key != "seed"} for row in rows)
        return [*dict.fromkeys(case_of(row, dtype) for row in unseeded)]

    def given_inputs(self, case: Case, seed: int) -> Sequence[Any]:
        seeds = {"seed": seed} if "seed" in self._parameters else {}
        return [self.module.generate_input(**parameters_of(case), **seeds)]

    def new_model(self, case: Case) -> nn.Module:
        return Calling(self.module.ref_kernel)

    def new_solution(self, loaded: Function, case: Case) -> nn.Module:
        return Calling(loaded)

    def checker(self, case: Case, seed: int, device: str) -> Checker | None:
        if not callable(check := getattr(self.module, "check_implementation", None)):
            return None

        def accepts(outputs: Sequence[Tensor]) -> bool:
            # On a GPU, an index out of range would end the judge's own context.
            place = device if all(x.is_floating_point() for x in outputs) else "cpu"

            def data() -> Any:
                (made,) = self.make_inputs(case, seed, device)
                return tree_map_only(Tensor, lambda x: x.to(place), made)

            try:
                with self.own_code(), placed(place):
                    template = self.module.ref_kernel(data())
                    return _accepts(check(data(), nested_as(template, iter(outputs))))
            except UsageError:  # A checker may refuse by raising.
                return False

        return accepts

    def checker_sets_precision(self, device: str) -> bool:
        """A task of several fp32 products, whose checker takes one of them in bf16, means its
        solutions to round between them."""
        if device not in self._allows_bf16:
            case = self.given_cases(self.dtypes[0], timed=False)[0]
            checker, products = self.checker(case, 0, device), self.survey(case, device).products
            later = range(1, min(products, _MOST_PRODUCTS_TRIED)) if case.dtype == "fp32" else ()
            self._allows_bf16[device] = checker is not None and any(
                checker(self.run(case, self.make_inputs(case, 0, device), _OneProductInBf16(at)))
                for at in later
            )
        return self._allows_bf16[device]

    def precision(self, case: Case, device: str) -> str:
        own = super().precision(case, device)
        return lowest_class(own, "bf16") if self.checker_sets_precision(device) else own
