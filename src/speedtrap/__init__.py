"""GPU kernels faster than the vendor's, and the instrument that proves it.

The names in `__all__` are the public API; submodules are internal. They load on first use, so
that importing the package does not import PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speedtrap.core import VERSION as __version__  # noqa: F401
from speedtrap.library.namespace import OPS as _OPS
from speedtrap.library.namespace import provide as _provide_torch_ops

if TYPE_CHECKING:
    from speedtrap.core.errors import SpeedtrapError as SpeedtrapError
    from speedtrap.library.explain import explain as explain
    from speedtrap.library.functions.add import add as add
    from speedtrap.library.functions.embed_matmul import embed_matmul as embed_matmul
    from speedtrap.library.functions.linear import linear as linear
    from speedtrap.library.functions.matmul import matmul as matmul
    from speedtrap.library.functions.mul import mul as mul
    from speedtrap.library.functions.rms_norm import rms_norm as rms_norm
    from speedtrap.library.functions.rnn_cell import rnn_cell as rnn_cell
    from speedtrap.library.functions.scaled_matmul import scaled_matmul as scaled_matmul
    from speedtrap.library.functions.softmax import softmax as softmax
    from speedtrap.library.functions.swiglu import swiglu as swiglu
    from speedtrap.models.accelerate import accelerate as accelerate
    from speedtrap.workflows.bench import bench as bench
    from speedtrap.workflows.check import check as check

_HOMES = {
    "SpeedtrapError": "core.errors",
    "accelerate": "models.accelerate",
    "bench": "workflows.bench",
    "check": "workflows.check",
    "explain": "library.explain",
    **{name: f"library.functions.{name}" for name in _OPS},
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'speedtrap' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"speedtrap.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_provide_torch_ops()
