"""The machine code of a kernel, as a listing or as instructions to count."""

import inspect
import re
from functools import cache

import pytest

from speedtrap.ops.registry import get_kernel
from speedtrap.toolchains import machine_code
from speedtrap.toolchains.cache import Entry


def disassemble(binary):
    """Through the build cache: it takes as long as a build, and many tests read the same one."""

    def write(target):
        target.write_text(machine_code.disassemble(binary))
        return ""

    inputs = [binary.read_bytes(), inspect.getsource(machine_code)]
    return Entry("listing.sass", inputs).get("cuobjdump", write, "").read_text()


@cache
def _listing(name):
    program = get_kernel("matmul", name).program
    if reason := program.missing():
        pytest.skip(reason)
    (library,) = program.units()
    return disassemble(library.build())


def functions_of(name, architecture="sm_90"):
    """Each function's instructions, without addresses, predicates or the function's name."""
    parts = [it for it in _listing(name).split("code for ")[1:] if it.startswith(architecture)]
    bodies = [body for part in parts for body in part.split("Function : ")[1:]]
    assert bodies, f"{name} has no code for {architecture}"
    return [tuple(re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?(.*?) ?;", it)) for it in bodies]


def count(code, start):
    """How many instructions begin with these whole words or dotted parts."""
    return sum(bool(re.match(rf"{re.escape(start)}\b", instruction)) for instruction in code)
