"""Builds and calls ../planner/planner.cpp, and turns the types of problem.py into its structs."""

import ctypes
import struct
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Any, get_type_hints

from speedtrap.core.errors import BuildError
from speedtrap.ops.matmul.cuda.problem import Card, Plan, Problem, Tiling
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import run_compiler

_CODES = {int: "q", float: "d", bool: "?", str: "16s"}


class _Reply(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_int64), ("failed", ctypes.c_bool))


@cache
def _members(kind: type) -> tuple[type, ...]:
    return tuple(get_type_hints(kind).values())


@cache
def _format(kind: type) -> str:
    """As in the module `struct`. Each of these structs is aligned to 8 bytes."""
    return _CODES.get(kind) or f"0q{''.join(map(_format, _members(kind)))}0q"


def _scalars(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return [scalar for it in value for scalar in _scalars(it)]
    return [value.encode() if isinstance(value, str) else value]


def pack(value: Any) -> bytes:
    if isinstance(value, Card):
        return struct.pack("qd8q", value.multiprocessors, value.bandwidth, *value.filled)
    return struct.pack(_format(value.__class__), *_scalars(value))


def _assemble(kind: type, scalars: Iterator[Any]) -> Any:
    if kind is str:
        return next(scalars).rstrip(b"\0").decode()
    if kind in _CODES:
        return next(scalars)
    return kind(*[_assemble(it, scalars) for it in _members(kind)])


def unpack(kind: type, data: bytes) -> list[Any]:
    """From an array of them."""
    return [_assemble(kind, iter(it)) for it in struct.iter_unpack(_format(kind), data)]


class PlannerLibrary(CppLibrary):
    def flags(self) -> list[str]:
        # No fused multiply-add, here or in CMake, so that both round their estimates alike.
        return ["-std=c++17", "-O1", "-ffp-contract=off", "-shared", "-fPIC", "-fvisibility=hidden"]

    def compile(self, arguments: list[str], scratch: Path) -> str:
        return run_compiler([self.compiler(), "-s", *arguments], self.source, scratch)

    @cached_property
    def loaded(self) -> ctypes.CDLL:
        try:
            library = ctypes.CDLL(str(self.build()))
        except OSError as error:
            raise BuildError(f"{self.source.name} does not load: {error}") from error
        sizes = [struct.calcsize(_format(it)) for it in (Problem, Tiling, Plan)]
        if unpack(int, _call(library, "sizes")) != sizes:
            raise BuildError("the planner's problem.h and problem.py list different fields")
        return library

    def ask(self, function: str, *arguments: Any) -> bytes:
        """Each argument goes by address. Bytes go as they are, and None as a null pointer."""
        packed = (it if it is None or isinstance(it, bytes) else pack(it) for it in arguments)
        return _call(self.loaded, function, *packed)


def _call(library: ctypes.CDLL, name: str, *arguments: bytes | None) -> bytes:
    function = getattr(library, f"planner_{name}")
    function.restype = _Reply
    reply = function(*arguments)
    answer = ctypes.string_at(reply.data, reply.size)
    if reply.failed:
        raise ValueError(answer.decode())
    return answer


PLANNER = PlannerLibrary(Path(__file__).parents[1] / "planner" / "planner.cpp")
