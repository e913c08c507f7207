"""Applies every rule to a model."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from torch import nn

from speedtrap.models import rewrites
from speedtrap.models.layer import Rule, accelerated_class
from speedtrap.models.matching import is_candidate, rule_for
from speedtrap.models.report import Report
from speedtrap.models.rewriting.module import rewrite

Adopt = Callable[[Any], tuple[list[str], str | None]]
"""Changes a module if it can. Returns the ops that it now calls, and why it lacks any others."""


_OLDEST_TRANSFORMERS = (5, 17)
"""That its interfaces are tested with. They have changed often."""


def _interfaces(model: nn.Module) -> list[Adopt]:
    """transformers is never imported for a model that does not use it."""
    classes = (kind for module in model.modules() for kind in type(module).__mro__)
    if not any(it.__module__.startswith("transformers.") for it in classes):
        return []
    if (
        tuple(map(int, sys.modules["transformers"].__version__.split(".")[:2]))
        < _OLDEST_TRANSFORMERS
    ):
        reason = "its attention and loss need transformers {}.{}".format(*_OLDEST_TRANSFORMERS)
        return [lambda module: ([], reason if module is model else None)]
    names = ("attention", "experts", "loss")
    return [import_module(f"speedtrap.models.huggingface.{name}").adopt for name in names]


def _replace_layer(name: str, layer: nn.Module, report: Report) -> None:
    if not isinstance(layer, Rule):
        if isinstance(rule := rule_for(layer), str):
            return report.add(name, layer, [], rule)
        layer.__class__ = accelerated_class(rule, type(layer))
    report.replaced[name] = layer.op  # type: ignore[assignment]
    report.add(name, layer, [], None)


def apply_rules(model: nn.Module, keep_logits: bool) -> Report:
    """Layers come first, since a rewrite is for those that have been replaced."""
    report, interfaces = Report(), _interfaces(model)
    for name, module in model.named_modules():
        if isinstance(module, Rule) or is_candidate(module):
            _replace_layer(name, module, report)
    for name, module in model.named_modules():
        if isinstance(module, Rule):
            continue
        is_of_pytorch = str(getattr(type(module).forward, "__module__", "")).startswith("torch.")
        if not is_of_pytorch and any(isinstance(it, Rule) for it in module.children()):
            wanted = rewrites.KEEPING_LOGITS if keep_logits else rewrites.ALL
            report.add(name, module, *rewrite(module, wanted))
        for adopt in interfaces:
            report.add(name, module, *adopt(module))
    return report
