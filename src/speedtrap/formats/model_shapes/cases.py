"""Turns a config into cases."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

from speedtrap.core.case import Case
from speedtrap.core.dtypes import parse_dtype
from speedtrap.core.errors import UsageError
from speedtrap.core.op import Op
from speedtrap.formats.model_shapes import Config, Products, plain_families
from speedtrap.formats.source import read_bytes

TOKENS = {"prefill": 4096, "decode": 16}
"""The rows of each product, by suite."""

_TEXT_PARTS = ("text_config", "llm_config", "language_config", "decoder")
_MOST_LAYERS = 1000


def _special_float(value: Config) -> Config | float:
    """transformers writes infinity as an object, since JSON has no word for it."""
    return float(str(value["__float__"])) if value.keys() == {"__float__"} else value


def _products(whole: Config, text: Config) -> Products:
    for key, value in (whole | text).items():
        if re.search("layers?$", key) and isinstance(value, int) and value > _MOST_LAYERS:
            raise UsageError(f"{key} is over the limit of {_MOST_LAYERS:,}")
    if not isinstance(text.get("model_type") or whole.get("model_type"), str):
        raise UsageError("it has no model_type")
    if not find_spec("transformers"):
        return plain_families.products(text)
    from speedtrap.formats.model_shapes import meta_model, weights

    return weights.products(meta_model.build(whole, text))


def model_cases(op: Op, path: Path, dtype: str) -> list[Case]:
    """In the model's own dtype if the op takes it, and else in `dtype`."""
    if sorted(op.dims) != ["k", "m", "n"] or op.name == "swiglu":
        raise UsageError(f"--from-model gives shapes of matrix products, not of {op.name}")
    path = path / "config.json" if path.is_dir() else path
    content = read_bytes(path)
    try:
        if not isinstance(whole := json.loads(content, object_hook=_special_float), dict):
            raise UsageError("it holds no JSON object")
        text = next((it for key in _TEXT_PARTS if isinstance(it := whole.get(key), dict)), whole)
        products = _products(whole, text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"cannot take shapes from {path}: {error}") from None
    stated = (it.get(key) for it in (text, whole) for key in ("dtype", "torch_dtype"))
    own = next((parse_dtype(it) for it in stated if it in ("float32", "float16", "bfloat16")), "")
    layout = "nt" if "nt" in op.layouts else op.layouts[0]
    return [
        op.case(
            [{"m": m, "n": n, "k": k}[dim] for dim in op.dims],
            own if own in op.dtypes else dtype,
            layout=layout,
            name=f"{name}-{m}",
            suite=suite,
        )
        for suite, m in TOKENS.items()
        for name, (n, k) in products.items()
    ]
