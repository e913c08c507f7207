"""GPU kernels faster than the vendor's, and the instrument that proves it.

The names in `__all__` are the public API; submodules are internal. They load on first use, so
that importing the package does not import PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from speedtrap.core import VERSION as __version__  # noqa: F401
from speedtrap.ops.namespace import OPS as _OPS
from speedtrap.ops.namespace import provide as _provide_torch_ops

if TYPE_CHECKING:
    from speedtrap.core.errors import SpeedtrapError as SpeedtrapError
    from speedtrap.formats.problem import Problem as Problem
    from speedtrap.library.invariance import batch_invariant as batch_invariant
    from speedtrap.ops.add.op import add as add
    from speedtrap.ops.add_gemma_rms_norm.op import add_gemma_rms_norm as add_gemma_rms_norm
    from speedtrap.ops.add_layer_norm.op import add_layer_norm as add_layer_norm
    from speedtrap.ops.add_rms_norm.op import add_rms_norm as add_rms_norm
    from speedtrap.ops.attention.op import attention as attention
    from speedtrap.ops.cross_entropy.op import cross_entropy as cross_entropy
    from speedtrap.ops.embed_matmul.op import embed_matmul as embed_matmul
    from speedtrap.ops.explain import explain as explain
    from speedtrap.ops.gemma_rms_norm.op import gemma_rms_norm as gemma_rms_norm
    from speedtrap.ops.grouped_matmul.op import grouped_matmul as grouped_matmul
    from speedtrap.ops.layer_norm.op import layer_norm as layer_norm
    from speedtrap.ops.linear.op import linear as linear
    from speedtrap.ops.linear_cross_entropy.op import linear_cross_entropy as linear_cross_entropy
    from speedtrap.ops.matmul.op import matmul as matmul
    from speedtrap.ops.mul.op import mul as mul
    from speedtrap.ops.packed_attention.op import packed_attention as packed_attention
    from speedtrap.ops.paged_attention.op import paged_attention as paged_attention
    from speedtrap.ops.rms_norm.op import rms_norm as rms_norm
    from speedtrap.ops.rnn_cell.op import rnn_cell as rnn_cell
    from speedtrap.ops.rope.op import rope as rope
    from speedtrap.ops.scaled_matmul.op import scaled_matmul as scaled_matmul
    from speedtrap.ops.softmax.op import softmax as softmax
    from speedtrap.ops.swiglu.op import swiglu as swiglu
    from speedtrap.workflows.asserting import assert_correct as assert_correct
    from speedtrap.workflows.bench import bench as bench
    from speedtrap.workflows.check import check as check
    from speedtrap.workflows.models.accelerate import accelerate as accelerate
    from speedtrap.workflows.models.hotspots import hotspots as hotspots
    from speedtrap.workflows.plot import plot as plot

_HOMES = {
    "Problem": "formats.problem",
    "SpeedtrapError": "core.errors",
    "accelerate": "workflows.models.accelerate",
    "assert_correct": "workflows.asserting",
    "batch_invariant": "library.invariance",
    "bench": "workflows.bench",
    "check": "workflows.check",
    "explain": "ops.explain",
    "hotspots": "workflows.models.hotspots",
    "plot": "workflows.plot",
    **{name: f"ops.{name}.op" for name in _OPS},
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
