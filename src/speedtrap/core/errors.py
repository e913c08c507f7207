"""Errors whose message is meant for the user. Each knows the exit status it stands for."""

from collections.abc import Iterable
from difflib import get_close_matches


class SpeedtrapError(Exception):
    """The base of every error that speedtrap raises on purpose."""

    exit_status = 2


class UsageError(SpeedtrapError, ValueError):
    """A bad argument, option or input file."""


class StorageError(UsageError):
    """Results cannot be written, so there is no point in going on."""


class Unsupported(SpeedtrapError, NotImplementedError):
    """A kernel declines inputs that are valid for its op."""


class Unavailable(SpeedtrapError, RuntimeError):
    """This machine lacks a device, a compiler or a package."""

    exit_status = 3


class BuildError(SpeedtrapError, RuntimeError):
    """A compiler rejected a source file."""

    exit_status = 1


class LaunchError(SpeedtrapError, RuntimeError):
    """A kernel or the driver reported a failure."""

    exit_status = 1


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a misspelt name, suggesting the nearest one."""
    names = sorted(set(known))
    near = get_close_matches(name, names, n=1)
    hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(names) or 'none'}"
    return UsageError(f"unknown {kind} {name!r}; {hint}")
