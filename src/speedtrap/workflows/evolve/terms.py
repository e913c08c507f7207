"""The terms of a contest: what each candidate must compute, and how it is judged."""

from dataclasses import dataclass, field

SUFFIXES = {"python": ".py", "triton": ".py", "cuda": ".cu", "cpp": ".cpp", "mojo": ".mojo"}


@dataclass(frozen=True)
class Terms:
    problem: str
    """An op's name, or a file."""
    language: str | None = None
    device: str | None = None
    shape: str | None = None
    dtype: str | None = None
    layout: str | None = None
    precision: str | None = None
    set: list[str] = field(default_factory=list)
    option: list[str] = field(default_factory=list)
    no_library: bool = False
    baselines: list[str] = field(default_factory=list)
    """For the winner's race. In the search, candidates race PyTorch alone."""
    regime: str = "burst"
    repeat: int = 10
    rest: float = 0.01
    timeout: float = 120.0
