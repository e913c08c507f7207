"""From a function to its syntax tree, and from a changed tree back to a function."""

import ast
import copy
import inspect
import linecache
from collections.abc import Iterator
from functools import lru_cache, update_wrapper
from types import CellType, CodeType, FunctionType
from typing import Any


class NoSource(Exception):
    """Its text says why a function cannot be rewritten."""


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for it in code.co_consts:
        if isinstance(it, CodeType):
            yield from _codes_in(it)


def _compiled(file: ast.Module, like: CodeType) -> CodeType | None:
    """The whole file is compiled, since a function's code depends on what surrounds it."""
    codes = _codes_in(compile(file, like.co_filename, "exec", dont_inherit=True))
    place = like.co_name, like.co_firstlineno
    return next((it for it in codes if (it.co_name, it.co_firstlineno) == place), None)


def source_of(function: Any) -> str:
    """That of the whole file which defines it."""
    inner = inspect.unwrap(function)
    if not isinstance(inner, FunctionType):
        return ""
    return "".join(linecache.getlines(inner.__code__.co_filename, inner.__globals__))


_parsed = lru_cache(16)(ast.parse)


class Source:
    """A function under any decorators. `definition` is its tree, and must not be changed."""

    def __init__(self, function: Any) -> None:
        self._function, self._text = function, source_of(function)
        if not self._text:
            raise NoSource("its source cannot be found")
        self._code: CodeType = inspect.unwrap(function).__code__
        try:
            self.definition = self._definition_in(_parsed(self._text))
        except (SyntaxError, StopIteration):
            raise NoSource("its file has changed since it was imported") from None

    def _definition_in(self, file: ast.Module) -> ast.FunctionDef:
        return next(
            it
            for it in ast.walk(file)
            if isinstance(it, ast.FunctionDef) and it.name == self._code.co_name
            if min([it.lineno, *(each.lineno for each in it.decorator_list)])
            == self._code.co_firstlineno
        )

    def with_body(self, body: list[ast.stmt]) -> FunctionType:
        """The function with that body, under the same decorators."""
        file = copy.deepcopy(_parsed(self._text))
        if _compiled(file, self._code) != self._code:
            raise NoSource("its file has changed since it was imported")
        self._definition_in(file).body = body
        code = _compiled(file, self._code)
        assert code is not None
        return _with_code(self._function, code)


def _holds(cell: CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:  # It is empty.
        return False


def _with_code(function: Any, code: CodeType) -> FunctionType:
    """A decorator's wrapper has what it wraps in a variable of its closure, and may have itself."""
    if not isinstance(function, FunctionType):
        raise NoSource("a decorator hides its forward")
    cells, itself = function.__closure__ or (), CellType()
    if inner := getattr(function, "__wrapped__", None):
        if not any(_holds(it, inner) for it in cells):
            raise NoSource("a decorator hides its forward")
        rewritten, code = CellType(_with_code(inner, code)), function.__code__
        cells = tuple(
            rewritten if _holds(it, inner) else itself if _holds(it, function) else it
            for it in cells
        )
    result = FunctionType(code, function.__globals__, None, function.__defaults__, cells)
    result.__kwdefaults__, itself.cell_contents = function.__kwdefaults__, result
    update_wrapper(result, function)
    return result
