"""Gives a module a class whose forward has the rewrites that suit it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple

from torch import nn

from speedtrap.models.layer import Replacement, original_class
from speedtrap.models.rewrites import ALL
from speedtrap.models.rewriting.patterns import Names, replaced
from speedtrap.models.rewriting.rewrite import Rewrite
from speedtrap.models.rewriting.source import NoSource, Source
from speedtrap.ops.linear.joined import join
from speedtrap.torch_internals import NoticesConversion


class Site(NamedTuple):
    """A match in a forward, as plain data."""

    rewrite: str
    names: tuple[tuple[str, str], ...]


_BY_NAME = {it.name: it for it in ALL}
_BY_PATTERN = {pattern: it for it in ALL for pattern in it.patterns}
_source = cache(Source)


class Rewritten(Replacement, NoticesConversion):
    """Its class has the name of the original, by which tools choose what to shard or to wrap."""

    speedtrap_sites: ClassVar[tuple[Site, ...]]

    def join_weights(self) -> str | None:
        """Returns why some could not be joined, if so."""
        reasons = []
        for site in self.speedtrap_sites:
            names = [dict(site.names)[it] for it in _BY_NAME[site.rewrite].joined]
            for kind in ("weight", "bias") if names else ():
                # Not through a wrapper's property, nor that of a parametrization.
                layers = [getattr(self, it, None) for it in names]
                owned = [
                    dict(it.named_parameters(recurse=False)) for it in layers if it is not None
                ]
                parts = [it[kind] for it in owned if kind in it]
                if len(parts) == len(names) and (reason := join(parts)):
                    reasons.append(f"{', '.join(names)} are not joined: {reason}")
        return reasons[0] if reasons else None

    def after_conversion(self) -> None:
        self.join_weights()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.join_weights()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """The class is made at run time, so a pickle says how to make it again."""
        sites = tuple(map(tuple, self.speedtrap_sites))
        return _blank, (self.original, sites), self.__getstate__()


def _body(kind: type[nn.Module], wanted: Callable[[Site], bool]) -> list[Any]:
    def replace(pattern: str, names: Names, old: list[str]) -> str | None:
        rewrite = _BY_PATTERN[pattern]
        if not wanted(Site(rewrite.name, tuple(names.items()))):
            return None
        return rewrite.patterns[pattern](names | {"HELPER": f"self.{rewrite.name}"}, old)

    return replaced(_source(kind.forward).definition.body, [*_BY_PATTERN], replace)


@cache
def _class_for(original: Any, sites: tuple[Site, ...]) -> type[nn.Module]:
    if not sites:
        return original  # type: ignore[no-any-return]
    forward = _source(original.forward).with_body(_body(original, sites.__contains__))
    members: dict[str, Any] = {it.name: staticmethod(it.helper) for it in ALL}
    members |= {it: getattr(original, it) for it in ("__module__", "__qualname__", "__doc__")}
    members |= {"original": original, "speedtrap_sites": sites}
    kind: Any = type(original.__name__, (Rewritten, original), members)
    kind.forward = forward  # Afterwards, or an `__init_subclass__` would decorate it once more.
    return kind  # type: ignore[no-any-return]


def _blank(original: Any, sites: tuple[Any, ...]) -> Any:
    try:
        return object.__new__(_class_for(original, tuple(Site(*it) for it in sites)))
    except NoSource:
        return object.__new__(original)


def rewrite(module: nn.Module, rewrites: Sequence[Rewrite]) -> tuple[list[str], str | None]:
    """The ops that its forward now fuses into, and why it has not all that it might."""
    original: Any = original_class(module)
    ops: dict[Site, str] = {}

    def suits(site: Site) -> bool:
        found = _BY_NAME[site.rewrite]
        if op := found in rewrites and found.op_for(module, dict(site.names)):
            ops[site] = op
        return bool(op)

    try:
        _body(original, suits)
        if ops and "forward" in vars(module):
            return [], "its forward has been replaced"
        module.__class__ = _class_for(original, tuple(ops))
    except NoSource as reason:
        return [], str(reason)
    return [*ops.values()], module.join_weights() if isinstance(module, Rewritten) else None
