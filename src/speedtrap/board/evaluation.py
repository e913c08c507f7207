"""An evaluation: one readable Python file that holds a kernel, its problem and its command."""

import re
from collections.abc import Mapping
from pathlib import Path

from speedtrap.board.listing import is_plain
from speedtrap.board.model import Result
from speedtrap.board.repeat import Recipe

_HEAD, _TAIL = (Path(__file__).parent / "templates/evaluation.py.in").read_text().split("$data")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\udc80-\udcff]")


def literal(content: bytes) -> str:
    """A Python string that reads like the file, and gives back its very bytes."""
    text = content.decode(errors="surrogateescape").replace("\\", "\\\\").replace("'", "\\'")
    if not is_plain(content):
        text = _UNPRINTABLE.sub(lambda it: f"\\u{ord(it[0]):04x}", text)
    return f"'''\\\n{text}'''"


def script(result: Result, recipe: Recipe, contents: Mapping[str, bytes]) -> bytes:
    """`contents` holds each of the recipe's files."""
    record = result.record
    time = f" in {record.time_us.median:.6g} us" if record.time_us else ""
    constants = {
        "KERNEL": record.kernel,
        "BASELINE": record.baseline,
        "VERDICT": record.verdict,
        "RECORDED": f"{record.verdict}{time} on {result.card}",
        "ARGUMENTS": recipe.arguments,
    }
    lines = [f"{name} = {value!a}" for name, value in constants.items()]
    lines += ["INSTALLED = {", *(f"    {k!a}: {v!a}," for k, v in recipe.installed.items()), "}"]
    lines += ["FILES = {", *(f"    {k!a}: {literal(v)}," for k, v in contents.items()), "}"]
    return (_HEAD + "\n".join(lines) + _TAIL).encode()
