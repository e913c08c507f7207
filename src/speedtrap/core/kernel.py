"""A kernel: one way to compute an op."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from speedtrap.core.dtypes import FLOATS, FULL_PRECISION


class Unit(Protocol):
    """One run of a compiler, which needs no GPU."""

    @property
    def label(self) -> str: ...

    def build(self) -> Path:
        """The binary, from the cache or built now."""


class Program(ABC):
    """A kernel's code. Creating one is cheap: it imports and compiles nothing."""

    build_seconds: float = 0
    """Time that loading may take on top of the timeout, where builds are known to be slow."""

    @abstractmethod
    def load(self) -> Callable[..., Any]:
        """A function that takes the op's inputs and returns its outputs."""

    @abstractmethod
    def sources(self) -> list[Path]:
        """The files that a reader needs, the main one first."""

    def units(self) -> Sequence[Unit]:
        """All that can be compiled ahead of time."""
        return ()

    def missing(self) -> str | None:
        """What this machine lacks to load it, the device aside."""
        return None


@dataclass(frozen=True)
class Kernel:
    op: str
    name: str
    language: str
    description: str
    program: Program
    devices: tuple[str, ...] = ("cuda",)
    dtypes: tuple[str, ...] = FLOATS
    capability: tuple[int, int] = (0, 999)
    """The lowest and highest CUDA compute capability that it runs on, as in `HOPPER`."""
    precision: str = FULL_PRECISION
    baseline: bool = False
    """A library call or a compiler's output, and so not a kernel of ours."""
    rank: int = 0
    """Higher is preferred, by `bench` within a language and by the automatic choice. A kernel
    of rank 0 is never the automatic choice; a baseline of rank 0 races only on request."""
    automatic: bool = True
    """False keeps it out of the automatic choice, as one that is not known to beat PyTorch."""
    parent: str | None = None
    """The kernel that it improves on."""
    instructions: tuple[str, ...] = ()
    """Machine instructions that it claims to use. The tests look for them in its binaries."""
    author: str | None = "speedtrap"


HOPPER = (90, 90)
AMPERE_OR_LATER = (80, 999)
