"""What `accelerate` did to a model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import nn

from speedtrap.models.layer import original_class

USERS_KERNEL = "your kernel"


def _shown(op: str) -> str:
    return op if op == USERS_KERNEL else f"speedtrap.{op}"


@dataclass(frozen=True)
class Report:
    """Modules go by their names in `named_modules()`."""

    replaced: dict[str, str] = field(default_factory=dict)
    """The op that each linear layer and norm now runs on."""
    fused: dict[str, list[str]] = field(default_factory=dict)
    """For a module such as an MLP or an attention block, the ops that its own code now calls."""
    left: dict[str, str] = field(default_factory=dict)
    """Why each other linear layer or norm is as it was, or a module lacks a fusion."""
    classes: dict[str, str] = field(default_factory=dict)
    """The original class of each."""

    @property
    def ops(self) -> set[str]:
        """All that `replaced` and `fused` name."""
        return set(self.replaced.values()).union(*self.fused.values())

    def add(self, name: str, module: nn.Module, fused: Sequence[str], reason: str | None) -> None:
        if fused:
            self.fused.setdefault(name, []).extend(dict.fromkeys(fused))
        if reason:
            self.left[name] = "; ".join(filter(None, [self.left.get(name), reason]))
        if fused or reason or name in self.replaced:
            self.classes[name] = original_class(module).__name__

    def __str__(self) -> str:
        outcomes = [(name, f"on {_shown(op)}") for name, op in self.replaced.items()]
        outcomes += [(name, f"calls {', '.join(ops)}") for name, ops in self.fused.items()]
        outcomes += [(name, f"left: {reason}") for name, reason in self.left.items()]
        counts = Counter(f"{self.classes[name]} {outcome}" for name, outcome in outcomes)
        title = f"Replaced {len(self.replaced)} layers, changed {len(self.fused)} modules around "
        title += f"them, and left {len(self.left)}"
        return "\n".join([title, *(f"{count:6} {line}" for line, count in counts.items())])
