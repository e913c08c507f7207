"""The exercises of an op's ladder, which its `ladder/exercises.py` declares as `LADDER`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from speedtrap.core.errors import UsageError, unknown
from speedtrap.core.kernel import Program


@dataclass(frozen=True)
class Exercise:
    rung: str
    """Its name on the ladder, such as v2."""
    language: str
    goal: str
    """The kernel to compare with."""
    task: str
    start: Path | None = None
    """The source of the rung before. None for the op's starter in that language."""
    edits: Mapping[str, str] = field(default_factory=dict)
    """Text of the start, and what replaces it: macros by values, and no trace of the answer."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """Text of the edited start, and the TODO that goes above its line."""


@dataclass(frozen=True)
class Ladder:
    exercises: Sequence[Exercise]
    program: Callable[[Path], Program]
    """Builds and launches a learner's file as the rungs are."""

    def exercise(self, rung: str, language: str | None, has_hopper: bool) -> Exercise:
        """With no language, CUDA, unless that cannot run here and another can."""
        name = rung.removeprefix("hopper_")
        if not (own := {it.language: it for it in self.exercises if it.rung == name}):
            raise unknown("rung", rung, dict.fromkeys(it.rung for it in self.exercises))
        if language and language not in own:
            raise UsageError(f"the exercise for {name} is in {' or '.join(own)}, not {language}")
        usual = max(own, key=lambda it: (it == "cuda") == has_hopper)
        return own[language or usual]


def ladder_of(op: str) -> Ladder:
    ops = sorted(it.parts[-3] for it in Path(__file__).parent.glob("*/ladder/exercises.py"))
    if op not in ops:
        raise UsageError(f"{op} has no ladder; these have one: {', '.join(ops)}")
    ladder: Ladder = import_module(f"{__package__}.{op}.ladder.exercises").LADDER
    return ladder
