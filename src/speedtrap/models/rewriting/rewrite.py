"""What a rewrite is made of."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from torch import nn

from speedtrap.models.rewriting.patterns import Names

Template = Callable[[Names, list[str]], str]
"""From a pattern's names and the text of what it matched, to the code in its place. The names also
have HELPER."""


@dataclass(frozen=True)
class Rewrite:
    helper: Callable[..., Any]
    """What the new code calls."""
    patterns: Mapping[str, Template]
    op_for: Callable[[nn.Module, Names], str | None]
    """The op that a match in this module will run on; None if it is not what the pattern is for."""
    joined: Sequence[str] = ()
    """The pattern's names for linear layers whose weights must lie side by side."""

    @property
    def name(self) -> str:
        """That of the helper, as an attribute of a rewritten module."""
        return f"_speedtrap_{self.helper.__name__}"


def _filled(code: str, names: Names) -> str:
    return re.sub(r"\b[A-Z][A-Z_]*\b", lambda found: names[found[0]], code)


def as_value(arguments: str) -> Template:
    """For an expression: what the helper returns, unless that is None."""
    head = f"_fused if (_fused := HELPER({arguments})) is not None else "
    return lambda names, old: _filled(head, names) + old[0]


def as_assignments(arguments: str, assignments: str) -> Template:
    """For statements: `assignments` from the helper's result `_fused`, unless that is None."""
    head = f"if (_fused := HELPER({arguments})) is not None:\n{indent(assignments, ' ')}\n"
    return lambda names, old: (
        _filled(head, names) + " del _fused\nelse:\n" + indent("\n".join(old), " ")
    )


def around_the_rest(first: str, last: str) -> Template:
    """For statements: `first` in the place of the first, and `last` after the others."""
    return lambda names, old: "\n".join([_filled(first, names), *old[1:], _filled(last, names)])
