"""Pickles a function with all that it refers to, and with the source that Triton needs of it."""

import gc
import importlib.util
import inspect
import io
import linecache
import pickle
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from torch import Tensor, nn

from speedtrap.core.errors import UsageError
from speedtrap.formats.callables.operators import named_ops, reduced_torch
from speedtrap.toolchains.native import PACKAGE

_JIT_OPTIONS = (
    *("version", "do_not_specialize", "do_not_specialize_on_alignment"),
    *("debug", "noinline", "launch_metadata"),
)


@cache
def _is_installed(file: str) -> bool:
    path = Path(file)
    ours_or_pythons = [PACKAGE, Path(sysconfig.get_path("stdlib"))]
    in_packages = {"site-packages", "dist-packages"} & {*path.parts}
    return bool(in_packages) or any(map(path.is_relative_to, ours_or_pythons))


def _users_modules() -> Iterator[ModuleType]:
    for name, module in [*sys.modules.items()]:
        names = getattr(module, "__dict__", {})
        file = str(names.get("__file__"))
        if names.get("__name__") == name and file.endswith(".py") and not _is_installed(file):
            yield module


def _can_be_imported(module: ModuleType) -> bool:
    """By a fresh process with this import path. A test file or a kernel's own file cannot."""
    if "pytest" in type(module.__loader__).__module__:
        return False
    top = module.__name__.partition(".")[0]
    specs = (it.find_spec(top, None) for it in sys.meta_path if hasattr(it, "find_spec"))
    found = next(filter(None, specs), None)
    return found is not None and found.origin == getattr(sys.modules.get(top), "__file__", None)


def _extension(name: str, file: str) -> ModuleType:
    """One that `load_inline` built, which no import would find."""
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _is_loose_extension(x: Any) -> bool:
    file = vars(x).get("__file__") or "" if issubclass(type(x), ModuleType) else ""
    return file.endswith(".so") and not _is_installed(file)


def _is_installed_function(x: BuiltinFunctionType) -> bool:
    home = sys.modules.get(x.__module__ or "builtins")
    return home is not None and not _is_loose_extension(home)


def _with_state(kind: type, state: dict[str, Any]) -> Any:
    made: Any = object.__new__(kind)
    vars(made).update(state)
    return made


def _reduced_triton(x: Any) -> Any:
    """These hold locks and compiled kernels. The worker makes them anew from their functions."""
    kind: Any = type(x)
    kinds = {it.__name__ for it in type(x).__mro__ if it.__module__.startswith("triton.")}
    if "JITFunction" in kinds:
        return partial(kind, **{it: getattr(x, it) for it in _JIT_OPTIONS}), (x.fn,)
    if "InterpretedFunction" in kinds:
        return partial(kind, **x.kwargs), (x.fn,)
    if "ConstexprFunction" in kinds:
        return type(x), (x.fn,)
    if "Autotuner" in kinds:
        return _with_state, (type(x), vars(x) | {"cache": {}, "nargs": None, "restore_copies": {}})
    return NotImplemented


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.functions: list[FunctionType] = []
        """Those that go by value."""
        self.weights: list[Any] = []
        """Modules, and tensors that have gradients."""

    def reducer_override(self, x: Any) -> Any:
        if isinstance(x, nn.Module | nn.Parameter):
            self.weights.append(x)
        elif type(x) is Tensor and x.requires_grad and x.is_leaf:
            self.weights.append(x)
            return nn.Parameter, (x.detach(),)
        elif (reduced := reduced_torch(x)) is not NotImplemented:
            return reduced
        elif _is_loose_extension(x):
            return _extension, (x.__name__, x.__file__)
        elif type(x) is BuiltinFunctionType and not _is_installed_function(x):
            homes = (it for it in gc.get_objects() if _is_loose_extension(it))
            if home := next((it for it in homes if vars(it).get(x.__name__) is x), None):
                return getattr, (home, x.__name__)
        elif (reduced := _reduced_triton(x)) is not NotImplemented:
            return reduced
        reduced = super().reducer_override(x)
        if type(x) is FunctionType and reduced is not NotImplemented:
            self.functions.append(x)
        return reduced


@dataclass(frozen=True)
class Pickled:
    content: bytes
    source: str
    """Of each of the user's functions in it."""


def _source_of(functions: list[Any]) -> str:
    found: list[str] = []
    for function in functions:
        with suppress(OSError, TypeError):
            found.append(inspect.getsource(getattr(function, "__code__", function)))
    unique = [*dict.fromkeys(found)]
    outermost = (it for it in unique if not any(it in other and it != other for other in unique))
    return "\n\n".join(map(textwrap.dedent, outermost))


@contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in (it for it in modules if it.__name__ not in registered):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def self_contained(x: Any) -> bytes:
    """An ordinary pickle that needs none of the user's modules, only installed packages."""
    with _by_value([*_users_modules()]):
        return bytes(cloudpickle.dumps(x))


def _pickle(x: Any, by_value: list[ModuleType]) -> Pickled:
    file = io.BytesIO()
    with _by_value(by_value):
        pickler = _Pickler(file)
        pickler.dump(x)
        pickler.dump(named_ops(pickler.functions, _is_installed))
        pickler.dump([*pickler.weights])
    own = [it for it in pickler.functions if not _is_installed(it.__code__.co_filename)]
    lines = {name: linecache.getlines(name) for name in {it.__code__.co_filename for it in own}}
    source = _source_of(own or [x if inspect.isroutine(x) else type(x)])
    return Pickled(pickle.dumps(lines) + file.getvalue(), source)


def _parts(x: Any) -> dict[str, Any]:
    """What it refers to, by name."""
    if inspect.ismethod(x):
        return {"self": x.__self__}
    if type(x) is FunctionType:
        cells = zip(x.__code__.co_freevars, x.__closure__ or (), strict=True)
        named = {it: x.__globals__[it] for it in x.__code__.co_names if it in x.__globals__}
        return named | {name: cell.cell_contents for name, cell in cells}
    if isinstance(x, partial):
        return {"func": x.func, **{f"args[{at}]": it for at, it in enumerate(x.args)}, **x.keywords}
    named = {} if isinstance(x, ModuleType) else getattr(x, "__dict__", {})
    return {name: getattr(it, "__func__", it) for name, it in named.items()}


def _culprit(x: Any, by_value: list[ModuleType], seen: set[int]) -> list[tuple[str, Any]]:
    """The names that lead from x to something that cannot be pickled."""
    seen.add(id(x))
    for name, part in _parts(x).items() if len(seen) < 12 else ():
        try:
            id(part) in seen or _pickle(part, by_value)
        except Exception:
            return [(name, part), *_culprit(part, by_value, seen)]
    return []


def dumps(x: Any, name: str, *homes: Any) -> Pickled:
    """The modules that define `homes` go by value, so that the worker sees their globals as they
    are now and does not run them again. So do all that it could not import."""
    users, defining = [*_users_modules()], {getattr(it, "__module__", None) for it in homes}
    needed = [it for it in users if not _can_be_imported(it)]
    with suppress(Exception):
        return _pickle(x, needed + [it for it in users if it.__name__ in defining])
    try:
        return _pickle(x, needed)
    except Exception as error:
        trail = _culprit(x, needed, set())
        what = f"it is a {type(x).__name__}"
        if trail:
            what = (
                f"it uses `{' -> '.join(it for it, _ in trail)}`, a {type(trail[-1][1]).__name__}"
            )
        raise UsageError(
            f"{name} cannot be sent to a worker: {what} ({error}). Create that inside the "
            "function, or move the code to a module that can be imported"
        ) from error


def loads(content: bytes) -> tuple[Any, list[Any]]:
    """A new copy, and the modules and parameters in it."""
    file = io.BytesIO(content)
    for name, lines in pickle.load(file).items():
        if lines:  # With no time of its own, the entry is never checked against a file.
            linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
    unpickler = pickle.Unpickler(file)
    made, _ops, weights = (unpickler.load() for _ in range(3))
    return made, weights
