"""GPU kernels faster than the vendor's, and the instrument that proves it.

The names in `__all__` are the public API; submodules are internal. They load on first use, so
that importing the package does not import PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speedtrap.core import VERSION as __version__  # noqa: F401

if TYPE_CHECKING:
    from speedtrap.core.errors import SpeedtrapError as SpeedtrapError
    from speedtrap.library.products import matmul as matmul
    from speedtrap.workflows.bench import bench as bench
    from speedtrap.workflows.check import check as check

_HOMES = {
    "SpeedtrapError": "core.errors",
    "bench": "workflows.bench",
    "check": "workflows.check",
    "matmul": "library.products",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'speedtrap' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"speedtrap.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
