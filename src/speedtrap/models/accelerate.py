"""`accelerate`, and its report."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from torch import nn

from speedtrap.core.errors import UsageError
from speedtrap.models.layer import Rule, accelerated_class
from speedtrap.models.matching import is_candidate, rule_for

Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True)
class Report:
    """Layers go by their names in `named_modules()`."""

    replaced: dict[str, str] = field(default_factory=dict)
    """The op that each layer now runs on."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each other linear layer or norm is as it was."""
    classes: dict[str, str] = field(default_factory=dict)
    """The original class of each."""

    def __str__(self) -> str:
        outcomes = {name: f"on speedtrap.{op}" for name, op in self.replaced.items()}
        outcomes |= {name: f"left: {reason}" for name, reason in self.left.items()}
        counts = Counter(f"{self.classes[name]} {outcome}" for name, outcome in outcomes.items())
        title = f"Replaced {len(self.replaced)} of {len(outcomes)} linear layers and norms"
        return "\n".join([title, *(f"{count:6} {line}" for line, count in counts.items())])


def accelerate(module: Model, *, report: bool | Callable[[Report], object] = False) -> Model:
    """Moves the linear layers and RMS norms of `module` onto our kernels, in place.

    Returns the module. Its parameters, hooks and `state_dict` are untouched. `report=True` prints
    what was replaced and what was left; a function is called with the `Report` instead.
    """
    if not isinstance(module, nn.Module):
        raise UsageError(f"module must be a torch.nn.Module, not {type(module).__name__}")
    if not (isinstance(report, bool) or callable(report)):
        raise UsageError(f"report must be True, False or a function, not {report!r}")
    found = Report()
    for name, layer in module.named_modules():
        if isinstance(layer, Rule):
            found.classes[name], found.replaced[name] = layer.original.__name__, layer.op
        elif is_candidate(layer):
            found.classes[name], rule = type(layer).__name__, rule_for(layer)
            if isinstance(rule, str):
                found.left[name] = rule
            else:
                layer.__class__ = accelerated_class(rule, type(layer))
                found.replaced[name] = rule.op
    if report:
        (print if report is True else report)(found)
    return module
