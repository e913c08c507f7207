"""Reads the layout of an argument struct from its header, so that the header is its one source.

It understands what args.h files hold: fixed-size integers, floats, pointers, other such structs,
arrays of those, and `using` aliases.
"""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from speedtrap.toolchains.native import with_headers

POINTER = "P"
_CODES = {"int32_t": "i", "int64_t": "q", "float": "f", "double": "d"}
_COMMENT = re.compile(r"//.*")
_METHOD = re.compile(r"[^;{}]*\([^;{}]*\{[^{}]*\}")
_INNERMOST_STRUCT = re.compile(r"struct (\w+) \{([^{}]*)\}")


class Field(NamedTuple):
    """A scalar or a pointer, at any depth."""

    path: tuple[str | int, ...]
    code: str
    """As in the module `struct`."""
    offset: int


@dataclass(frozen=True)
class Struct:
    name: str
    fields: tuple[Field, ...]
    size: int

    def values(self, given: Mapping[str, Any]) -> list[Any]:
        """One for each field, None where none is given. Inner structs are dicts, arrays lists."""
        found = dict(_flatten((), given))
        values = [found.pop(field.path, None) for field in self.fields]
        if found:
            raise KeyError(f"{self.name} has no field {'.'.join(map(str, next(iter(found))))}")
        return values

    def pack(self, **given: Any) -> bytes:
        """Pointers are given as addresses. Fields that are left out are zero."""
        packed = bytearray(self.size)
        for field, value in zip(self.fields, self.values(given), strict=True):
            struct.pack_into(field.code, packed, field.offset, value or 0)
        return bytes(packed)


def _flatten(path: tuple[str | int, ...], value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flatten((*path, key), inner)
    else:
        yield path, value


def _round_up(offset: int, fields: Sequence[Field]) -> int:
    return offset + -offset % max(struct.calcsize(field.code) for field in fields)


class _Header:
    """A header with all that it includes."""

    def __init__(self, path: Path) -> None:
        text = _COMMENT.sub("", "\n".join(file.read_text() for file in with_headers(path)))
        self.aliases = dict(re.findall(r"using (\w+) = (\w+);", text))
        self.constants = dict(re.findall(r"constexpr int (\w+) = (\d+);", text))
        self.bodies: dict[str, str] = {}
        text = _METHOD.sub("", text)
        while found := _INNERMOST_STRUCT.search(text):  # Leaves its name, as the type of a member.
            self.bodies[found[1]] = found[2]
            text = text[: found.start()] + found[1] + text[found.end() :]

    def type_named(self, name: str) -> Struct:
        name = self.aliases.get(name, name)
        if code := POINTER if name == "*" else _CODES.get(name):
            return Struct(name, (Field((), code, 0),), struct.calcsize(code))
        fields: list[Field] = []
        end = 0
        for member, kind, count in self._members(self.bodies[name]):
            for path in [(member,)] if count is None else [(member, i) for i in range(count)]:
                start = _round_up(end, kind.fields)
                fields += [Field(path + it.path, it.code, start + it.offset) for it in kind.fields]
                end = start + kind.size
        return Struct(name, tuple(fields), _round_up(end, fields))

    def _members(self, body: str) -> Iterator[tuple[str, Struct, int | None]]:
        for base, declarators in re.findall(r"(?:const )?(\w+)([ *][^;]+);", body):
            for star, name, count in re.findall(r"(\*?)\s*(\w+)(?:\[(\w+)\])?", declarators):
                length = int(self.constants.get(count, count)) if count else None
                yield name, self.type_named(star or base), length


@cache
def read_struct(header: Path, name: str) -> Struct:
    return _Header(header).type_named(name)
