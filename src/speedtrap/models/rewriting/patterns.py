"""Matches Python code against patterns, which are Python code too.

In a pattern, a name in capitals stands for any variable, or after a dot for any attribute, and for
the same one wherever it is repeated. One that starts with ANY_ stands for any expression. A block
of only `...` stands for any block.
"""

import ast
import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

Names = dict[str, str]
"""The text that each name in capitals stood for."""

Replace = Callable[[str, Names, list[str]], str | None]
"""From a pattern, its names and the text of each statement or the expression that it matched, to
the code that takes their place. None keeps them."""

_OWN_SCOPE = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda),
    *(ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp),
)


@cache
def _parsed(pattern: str) -> ast.expr | list[ast.stmt]:
    body = ast.parse(pattern).body
    return body[0].value if isinstance(body[0], ast.Expr) else body


def _matches(pattern: Any, code: Any, names: Names) -> bool:
    if isinstance(pattern, list):
        if (
            len(pattern) == 1
            and isinstance(pattern[0], ast.Expr)
            and ast.unparse(pattern[0]) == "..."
        ):
            return True
        pairs = zip(pattern, code, strict=False)
        return len(pattern) == len(code) and all(_matches(*it, names) for it in pairs)
    if isinstance(pattern, ast.Name) and pattern.id.startswith("ANY_"):
        return isinstance(code, ast.expr) and _matches(pattern.id, ast.unparse(code), names)
    if isinstance(pattern, str) and pattern.isupper():
        return bool(names.setdefault(pattern, code) == code)
    if isinstance(pattern, ast.AST):
        fields = (_matches(it, getattr(code, name), names) for name, it in ast.iter_fields(pattern))
        return type(pattern) is type(code) and all(fields)
    return bool(pattern == code)


class _Replacer(ast.NodeTransformer):
    def __init__(self, patterns: Sequence[str], replace: Replace) -> None:
        self._patterns, self._replace = patterns, replace

    def _attempt(self, pattern: str, code: Any) -> list[Any] | None:
        """Tracebacks show the new code at the first line of the old."""
        names: Names = {}
        if not _matches(_parsed(pattern), code, names):
            return None
        old = code if isinstance(code, list) else [code]
        if (text := self._replace(pattern, names, [*map(ast.unparse, old)])) is None:
            return None
        new = ast.parse(text)
        for node in ast.walk(new):
            ast.copy_location(node, old[0])
        return new.body

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        for start, statement in enumerate(body):
            for pattern in self._patterns:
                if isinstance(wanted := _parsed(pattern), list):
                    end = start + len(wanted)
                    if new := self._attempt(pattern, body[start:end]):
                        return [*body[:start], *new, *self.block(body[end:])]
            self.visit(statement)
        return body

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, _OWN_SCOPE):
            return node
        for pattern in self._patterns if isinstance(node, ast.expr) else ():
            if isinstance(_parsed(pattern), ast.expr) and (new := self._attempt(pattern, node)):
                return new[0].value
        blocks: Mapping[str, list[ast.stmt]] = {
            name: it
            for name, it in ast.iter_fields(node)
            if isinstance(it, list) and it and isinstance(it[0], ast.stmt)
        }
        vars(node).update({name: [] for name in blocks})
        self.generic_visit(node)
        vars(node).update({name: self.block(it) for name, it in blocks.items()})
        return node


def replaced(body: list[ast.stmt], patterns: Sequence[str], replace: Replace) -> list[ast.stmt]:
    """A copy of the statements, with each match replaced. Matches do not overlap."""
    return _Replacer(patterns, replace).block(copy.deepcopy(body))
