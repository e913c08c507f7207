"""Finds the toolchains: every module of this package that defines `TOOLCHAIN`."""

import pkgutil
from importlib import import_module
from pathlib import Path

from speedtrap.core.toolchain import Toolchain


def all_toolchains() -> list[Toolchain]:
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    modules = [import_module(f"{__package__}.{name}") for name in names]
    return list(dict.fromkeys(it.TOOLCHAIN for it in modules if hasattr(it, "TOOLCHAIN")))
