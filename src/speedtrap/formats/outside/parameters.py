"""A task's keyword arguments as a case: whole numbers are its shape, and the rest its options."""

import ast
from typing import Any

from speedtrap.core.case import Case
from speedtrap.formats.outside.distributions import GIVEN
from speedtrap.formats.source import Settings


def as_options(values: Settings) -> dict[str, Any]:
    """As a case holds them: JSON scalars, or else the text that `--set` takes."""
    scalar = (bool, int, float, str, type(None))
    return {key: it if isinstance(it, scalar) else repr(it) for key, it in values.items()}


def case_of(parameters: Settings, dtype: str) -> Case:
    shape = {key: value for key, value in parameters.items() if type(value) is int}
    rest = {key: value for key, value in parameters.items() if key not in shape}
    return Case(shape, dtype, distribution=GIVEN, options=as_options(rest))


def parameters_of(case: Case) -> dict[str, Any]:
    def value(option: Any) -> Any:
        nested = isinstance(option, str) and option.startswith(("[", "(", "{"))
        return ast.literal_eval(option) if nested else option

    return {**case.shape, **{key: value(option) for key, option in case.options.items()}}
