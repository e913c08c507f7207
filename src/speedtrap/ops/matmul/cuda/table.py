"""The tuning table: JSON Lines, one tuned problem a line. A later line overrides an earlier."""

import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from speedtrap.core.errors import UsageError
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem, Tiling
from speedtrap.records.lines import append_line, read_lines

FORMAT = 1

Table = dict[tuple[str, Problem], Plan]


def table_path() -> Path:
    if chosen := os.environ.get("SPEEDTRAP_TUNING"):
        return Path(chosen).expanduser()
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return folder / "speedtrap" / "tuning.jsonl"


def _tiling(relayed: bool = False, **fields: Any) -> Tiling:
    """In the file, `stream_k` is spelt `relayed`."""
    return Tiling(**fields, stream_k=relayed)


def _stored(tiling: Tiling) -> dict[str, Any]:
    return {"relayed" if key == "stream_k" else key: it for key, it in tiling._asdict().items()}


def read_table(path: Path) -> Table:
    table = {}
    for number, line in read_lines(path) if path.exists() else ():
        version = line.get("tuning_format")
        if version != FORMAT:
            newer = isinstance(version, int) and version > FORMAT
            cause = f"format {version} is newer than this speedtrap" if newer else "not tuning data"
            raise UsageError(f"{path}, line {number}: {cause}")
        try:
            plan = Plan(**{**line["plan"], "tiling": _tiling(**line["plan"]["tiling"])})
            if not all(isinstance(it, int) and 0 <= it < 1 << 16 for it in plan[1:]):
                raise TypeError("a setting is not a small whole number")
            table[line["card"], Problem(**line["problem"])] = plan
        except (KeyError, TypeError) as error:
            raise UsageError(f"{path}, line {number}: damaged entry ({error})") from error
    return table


@cache
def tuned_plans() -> Table:
    """The user's table. A bad one costs its speed, not the user's program."""
    try:
        return read_table(table_path())
    except UsageError as error:
        warnings.warn(f"the tuning table is ignored: {error}", stacklevel=2)
        return {}


def store_plan(
    path: Path, card: Card, problem: Problem, plan: Plan, **notes: Any
) -> dict[str, Any]:
    line = {
        "tuning_format": FORMAT,
        "card": card.name,
        "problem": problem._asdict(),
        "plan": {**plan._asdict(), "tiling": _stored(plan.tiling)},
        **notes,
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        append_line(path, line)
    except OSError as error:
        raise UsageError(f"cannot write the tuning table {path}: {error.strerror}") from error
    tuned_plans.cache_clear()
    return line
