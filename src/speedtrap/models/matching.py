"""Finds the rule for a layer, or the reason to leave it."""

from torch import nn
from torch.nn.modules.lazy import LazyModuleMixin
from torch.nn.utils.parametrize import is_parametrized

from speedtrap.library.arguments import FLOAT_DTYPES
from speedtrap.models.layer import Rule
from speedtrap.models.rules import RULES


def is_candidate(layer: nn.Module) -> bool:
    """Whether it is a linear layer or a norm, and so has a line in the report."""
    if isinstance(layer, nn.Linear | nn.RMSNorm | nn.LayerNorm):
        return True
    named = any(word in type(layer).__name__.lower() for word in ("linear", "norm"))
    is_leaf = next(layer.children(), None) is None
    return is_leaf and (named or any(rule.matches(layer) for rule in RULES))


def rule_for(layer: nn.Module) -> type[Rule] | str:
    if reason := _obstacle(layer):
        return reason
    for rule in RULES:
        if rule.matches(layer):
            return rule.obstacle(layer) or rule
    return "no op computes what its forward does"


def _obstacle(layer: nn.Module) -> str | None:
    """What stands in the way of every rule."""
    if isinstance(layer, LazyModuleMixin):
        return "it is lazy; run the model once first"
    if is_parametrized(layer):
        return "its weight is parametrized"
    if "forward" in vars(layer):
        return "its forward has been replaced"
    for name, parameter in layer.named_parameters(recurse=False):
        if type(parameter) is not nn.Parameter:
            return f"its {name} is a {type(parameter).__name__}"
        if parameter.dtype not in FLOAT_DTYPES:
            return f"its {name} has dtype {parameter.dtype}"
    return None
