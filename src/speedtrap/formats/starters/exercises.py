"""Writes an exercise out: the rung before, with the task above it and hints within."""

import re
import textwrap

from speedtrap.core.dtypes import FULL_PRECISION
from speedtrap.formats.starters import starter
from speedtrap.ops.exercise import Exercise
from speedtrap.ops.registry import kernels_of

_SUMMARY = re.compile(r'\A(?:""".*?"""\n|(?://(?! speedtrap:)[^\n]*\n)+)', re.S)
_SNIPPET_MARK = re.compile(r"(?m)^ *// --8<--.*\n")


def _comment(text: str, start: str) -> str:
    return textwrap.fill(text, 100, initial_indent=start, subsequent_indent=start) + "\n"


def exercise_file(op: str, exercise: Exercise) -> tuple[str, str]:
    """The suffix of the file, and its text. As it stands, it is a right kernel."""
    if exercise.start:
        suffix, text = exercise.start.suffix, exercise.start.read_text()
    else:
        suffix, text = starter(op, exercise.language)
    mark = "#" if suffix == ".py" else "//"
    text = _SNIPPET_MARK.sub("", _SUMMARY.sub("", text))
    for old, new in exercise.edits.items():
        if old not in text:
            raise LookupError(f"the start of the exercise {exercise.rung} has no {old!r}")
        text = text.replace(old, new)
    lines = text.splitlines(keepends=True)
    for place, hint in exercise.hints.items():
        at = [place in line and "TODO" not in line for line in lines].index(True)
        indent = lines[at].removesuffix(lines[at].lstrip())
        lines.insert(at, _comment(f"TODO: {hint}", f"{indent}{mark} "))
    head = _comment(f"Exercise {exercise.rung} of {op}. {exercise.task}", f"{mark} ")
    head += f"{mark}\n{mark} Is it right, and how near the goal? "
    head += f"`speedtrap compare {exercise.goal} FILE`\n"
    if exercise.start:
        goal = kernels_of(op)[exercise.goal]
        lower = f" precision={goal.precision}" * (goal.precision != FULL_PRECISION)
        head += f"// speedtrap: op={op} launch=ladder dtypes={','.join(goal.dtypes)}{lower}\n"
    return suffix, head + "".join(lines)
