"""A case: everything about an op's inputs except the seed."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

FORWARD, BACKWARD = DIRECTIONS = "forward", "backward"


@dataclass(frozen=True)
class Case:
    """A shape, dtype, layout and distribution. `name` and `suite` only label it."""

    shape: dict[str, int]
    dtype: str
    layout: str = ""
    distribution: str = "normal"
    options: dict[str, Any] = field(default_factory=dict)
    """What else the op varies, such as an activation or a batch size. Values are JSON scalars."""
    name: str = field(default="", compare=False)
    suite: str = field(default="", compare=False)
    direction: str = ""
    """The pass under autograd that is judged and timed. With none, no gradient is wanted."""
    upstream: str = ""
    """The layout of a backward pass's upstream gradients, if they are not dense."""

    def __hash__(self) -> int:
        return hash((frozenset(self.shape.items()), self.dtype, self.layout, self.distribution))

    def __str__(self) -> str:
        words = [self.size, self.dtype, self.layout]
        words += [f"{key}={value}" for key, value in self.options.items()]
        if self.distribution != "normal":
            words.append(self.distribution)
        words += [self.direction, self.upstream and f"upstream={self.upstream}"]
        return " ".join(filter(None, words))

    @property
    def size(self) -> str:
        """The shape, as `--shape` takes it."""
        return "x".join(map(str, self.shape.values()))

    def sizes(self, *dims: str) -> tuple[int, ...]:
        return tuple(self.shape[dim] for dim in dims)

    def but(self, **changes: Any) -> Case:
        return replace(self, **changes)

    def plain(self) -> Case:
        """The same inputs, with no gradient wanted."""
        return replace(self, direction="", upstream="")

    def to_json(self) -> dict[str, Any]:
        """A case that is not run under autograd has neither of its two fields."""
        return {
            key: value
            for key, value in asdict(self).items()
            if value or key not in ("direction", "upstream")
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Case:
        return cls(**{key: data[key] for key in cls.__dataclass_fields__ if key in data})
