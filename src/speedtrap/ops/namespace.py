"""Makes `torch.ops.speedtrap` work after `import speedtrap`, without importing PyTorch.

An op is registered when its op.py is imported, and the namespace imports that module when it is
first asked for the op. A program may import PyTorch after speedtrap and then load an exported
graph that names our ops. Python has no callback for a later import, so a finder waits for it.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from itertools import product
from types import ModuleType
from typing import Any

_HERE = os.path.dirname(__file__)
OPS = sorted(it for it in os.listdir(_HERE) if os.path.exists(os.path.join(_HERE, it, "op.py")))
_MODULES_OF_STEPS = ("training", "joined", "fused", "routing.steps")


def _register_on_demand(torch: ModuleType) -> None:
    def register(name: str) -> None:
        if name in OPS:
            import_module(f"{__package__}.{name}.op")
        else:  # A step of an op has a name such as attention_backward.
            for op, module in product(OPS, _MODULES_OF_STEPS):
                file = os.path.join(_HERE, op, *module.split(".")) + ".py"
                if name.startswith(f"{op}_") and os.path.exists(file):
                    import_module(f"{__package__}.{op}.{module}")
        raise AttributeError(name)  # PyTorch's own lookup comes next.

    vars(torch.ops.speedtrap)["__getattr__"] = register  # A namespace is a module: PEP 562.


class _AwaitTorch:
    """An import finder that finds nothing itself, and leaves once PyTorch has been imported."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (it.find_spec(name, path, target) for it in later if hasattr(it, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            loader.exec_module = execute
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
            _register_on_demand(module)

        loader.exec_module = exec_module
        return spec


def provide() -> None:
    if torch := sys.modules.get("torch"):
        _register_on_demand(torch)
    else:
        sys.meta_path.insert(0, _AwaitTorch())
