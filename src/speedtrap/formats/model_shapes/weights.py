"""Reads the products of a model's decoder off its weights, and gives them the usual names."""

import re
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from speedtrap.core.errors import UsageError
from speedtrap.formats.model_shapes import Products

_NAMES = {  # The first that matches the end of a weight's path in its block applies.
    "q": "q|q_proj|query|q_lin|wq|q_b_proj",
    "k": "k|k_proj|key|k_lin|wk",
    "v": "v|v_proj|value|v_lin|wv",
    "qkv": "qkv|qkv_proj|c_attn|query_key_value|wqkv|in_proj_weight",
    "q-down": "q_a_proj",
    "kv-down": "kv_a_proj_with_mqa",
    "kv-up": "kv_b_proj",
    "out": r"o|o_proj|out_lin|(?!linear)\w*att(n|ention)\.(out_proj|c_proj|wo|(output\.)?dense)",
    "router": r"router(\.\w+)?|gate",
    "gate": "gate_proj|w1|wi_0",
    "up": r"up_proj|w3|wi_1|wi|fc1|fc_in|c_fc|lin1|dense_h_to_4h|intermediate\.dense",
    "gate-up": "gate_up_proj",
    "down": r"down_proj|w2|wo|fc2|fc_out|c_proj|lin2|dense_4h_to_h|output\.dense",
}
_FUSED = {"qkv": ("q", "k", "v"), "gate-up": ("gate", "up")}
_PREFIXES = {"cross-": "cross_?att|encdec|encoder_attn", "shared-": "shared", "expert-": "expert"}
_OTHER_PARTS = re.compile("vision|visual|image|audio")
_NO_PRODUCTS = (nn.Embedding, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d)
_NARROWEST = 64
"""Another parameter of the model's width times this would be a matrix that we have missed."""


def _sizes(module: nn.Module, name: str, weight: Tensor, width: int) -> tuple[int, int] | None:
    """N and K, or None if it is no operand of a product."""
    if isinstance(module, _NO_PRODUCTS) or weight.dim() < 2 or "bias" in name:
        return None
    kind, (rows, columns) = type(module).__name__, weight.shape[-2:]
    if kind == "Conv1D":  # GPT-2's linear layer.
        return columns, rows
    is_linear = isinstance(module, nn.Linear | nn.MultiheadAttention) and "Grouped" not in kind
    if weight.dim() == 2 and (
        is_linear or (re.search("Router|Gat(e|ing)", kind) and columns == width)
    ):
        return rows, columns
    if weight.dim() == 3 and "Expert" in kind:
        transposed = getattr(module, "is_transposed", None)
        if transposed is None and width in (rows, columns) and re.search("up|down", name):
            transposed = (columns if "down" in name else rows) == width
        if transposed is not None or "Parallel" in kind:
            return (columns, rows) if transposed else (rows, columns)
    if weight.numel() >= _NARROWEST * width and (
        width in weight.shape or "Linear" in kind or "Expert" in kind
    ):
        raise UsageError(f"it is not known how {kind} uses its {name}, of {[*weight.shape]}")
    return None


def _name(path: str) -> str:
    """`path` leads from a block to the weight."""
    prefix = next((it for it, pattern in _PREFIXES.items() if re.search(pattern, path)), "")
    for name, pattern in _NAMES.items():
        if re.search(rf"(^|\.)({pattern})$", path):
            return prefix + name
    return path.replace(".", "-")


def _fuse(siblings: Products) -> Products:
    """Cross-attention's query has other rows than its key and value, and so stays apart."""
    for prefix in ("", "shared-", "expert-"):
        for fused, names in _FUSED.items():
            parts = [prefix + it for it in names]
            sizes = [siblings[it] for it in parts if it in siblings]
            if len(sizes) == len(parts) and len({k for _, k in sizes}) == 1:
                together = sum(n for n, _ in sizes), sizes[0][1]
                siblings = {
                    prefix + fused if name in parts else name: together if name in parts else it
                    for name, it in siblings.items()
                }
    return siblings


def _in_blocks(decoder: nn.Module, width: int) -> Iterator[tuple[str, tuple[int, int]]]:
    """The repeated blocks are the modules with a number in their path."""
    groups: dict[str, Products] = {}
    for place, module in decoder.named_modules():
        for name, weight in module.named_parameters(recurse=False):
            path = f"{place}.{name}".removesuffix(".weight").lower()
            block = re.search(r"\.\d+\.(.*)", path)
            if (
                block
                and not _OTHER_PARTS.search(path)
                and (sizes := _sizes(module, name, weight, width))
            ):
                siblings = groups.setdefault(path.rpartition(".")[0], {})
                label = _name(re.sub(r"\b\d+\.", "", block[1]))
                siblings[label if label not in siblings else block[1].replace(".", "-")] = sizes
    for siblings in groups.values():
        yield from _fuse(siblings).items()


def products(model: Any) -> Products:
    """Blocks of different sizes give names such as `qkv` and `qkv-2`."""
    decoder = model.get_decoder()
    if isinstance(decoder, nn.Linear):  # Some models call their head that.
        decoder = model.base_model
    config = getattr(decoder, "config", model.config)
    if not isinstance(width := getattr(config, "hidden_size", None), int):
        raise UsageError(f"{type(model).__name__} has no one hidden size, as a transformer has")
    variants: dict[str, list[tuple[int, int]]] = {}
    for name, sizes in dict.fromkeys(_in_blocks(decoder, width)):
        variants.setdefault(name, []).append(sizes)
    if not variants:
        raise UsageError(f"{type(model).__name__} has no blocks of linear layers")
    if isinstance(head := model.get_output_embeddings(), nn.Linear):
        variants["head"] = [(head.out_features, head.in_features)]
    return {
        f"{name}-{number}" if number > 1 else name: sizes
        for name, own in variants.items()
        for number, sizes in enumerate(own, 1)
    }
