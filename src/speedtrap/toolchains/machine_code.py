"""Reads a GPU binary without running it: its instructions, registers and spills."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from speedtrap.core.errors import Unavailable
from speedtrap.toolchains.cuda import find_tool


@dataclass(frozen=True)
class Resources:
    function: str
    registers: int
    stack_bytes: int
    """Spilled registers and arrays that the compiler could not keep in registers."""


def _cuobjdump(*arguments: str | Path) -> str:
    tool = find_tool("cuobjdump")
    if tool is None:
        raise Unavailable("cuobjdump is missing; it comes with the CUDA toolkit and with Triton")
    return subprocess.run([tool, *arguments], capture_output=True, text=True, check=True).stdout


def disassemble(binary: Path) -> str:
    """Naming the functions skips the empty images that nvcc links in, at half a second each."""
    names = ",".join(dict.fromkeys(it.function for it in resources(binary)))
    return _cuobjdump("--dump-sass", f"--function={names}", binary) if names else ""


def resources(binary: Path) -> list[Resources]:
    pattern = r"Function (\S+):\s+REG:(\d+) STACK:(\d+)"
    found = re.findall(pattern, _cuobjdump("--dump-resource-usage", binary))
    return [Resources(name, *map(int, numbers)) for name, *numbers in found]
