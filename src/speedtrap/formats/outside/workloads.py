"""The workloads of SOL-ExecBench and FlashInfer-Bench: sizes, and where each input comes from."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from speedtrap.core.errors import Unavailable, UsageError
from speedtrap.formats.source import read_text


class Workload(NamedTuple):
    axes: dict[str, int]
    inputs: dict[str, dict[str, Any]]


def find_workloads(definition: Path, name: str) -> Path | None:
    """Beside the definition, or in the `workloads` folder that mirrors its `definitions`."""
    places = [definition.with_name("workload.jsonl"), definition.with_suffix(".jsonl")]
    for folder in (it for it in definition.parents if it.name == "definitions"):
        mirrored = folder.with_name("workloads") / definition.relative_to(folder)
        places += [mirrored.with_suffix(".jsonl"), mirrored.with_name(f"{name}.jsonl")]
    return next(filter(Path.is_file, places), None)


def read_workloads(path: Path, name: str) -> list[Workload]:
    """A line is a workload, or a trace that holds one and names its definition."""
    found = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        try:
            if line.strip() and (row := json.loads(line)).get("definition", name) == name:
                row = row.get("workload", row)
                inputs = {
                    key: {**it, "type": it["type"]} for key, it in row.get("inputs", {}).items()
                }
                found.append(Workload({key: int(it) for key, it in row["axes"].items()}, inputs))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"{path}, line {number}: not a workload: {reason}") from None
    if not found:
        raise UsageError(f"{path} holds no workload of {name}")
    return found


def stored_file(source: Mapping[str, Any], beside: Path) -> Path | None:
    """Its path starts at the root of a data set, which is some folder above the workloads."""
    parts = Path(source["path"]).parts
    places = (
        root.joinpath(*parts[at:]) for at in range(len(parts)) for root in (*beside.parents, Path())
    )
    return next(filter(Path.is_file, places), None)


def stored_tensor(source: Mapping[str, Any], beside: Path) -> Tensor:
    from safetensors import safe_open

    if (file := stored_file(source, beside)) is None:
        raise Unavailable(
            f"a workload reads {source['path']}, which is in no folder above {beside}"
        )
    with safe_open(file, "pt") as tensors:
        tensor: Tensor = tensors.get_tensor(source["tensor_key"])
    return tensor


def _float_values(name: str, about: str, shape: Sequence[int]) -> Tensor:
    """The formats draw an input by what its name and description say that it is."""
    x = torch.randn(shape, dtype=torch.float32)
    is_square = len(shape) > 1 and shape[-1] == shape[-2]
    if re.fullmatch(r".*norm\d*_(weight|bias)", name):  # Not constant, or ignoring it would pass.
        return x / 8 + name.endswith("weight")
    if is_square and (
        name in ("attention_mask", "causal_mask")
        or {"causal", "mask"} <= {*re.findall(r"\w+", about)}
    ):
        return torch.full(shape, -math.inf).triu(1)
    if re.fullmatch(r"(x|text|aspect_ratio|drop|attention)_mask", name) or (
        name.endswith("_mask") and re.search(r"binary|0(, | or )1|for valid|for masked", about)
    ):
        return torch.randint(0, 2, shape).float()
    if angle := re.fullmatch(r"(?:rope_)?(cos|sin)(?:_cached)?", name):
        return x.cos() if angle[1] == "cos" else x.sin()
    if re.fullmatch(r"(.*_)?(r?std|var|variance)\d*", name):
        return x.abs() + 0.1
    if name in ("A_log", "A_cumsum", "g"):  # Logarithms of a decay.
        return (
            (-torch.rand(shape) / 10).cumsum(-1)
            if name == "A_cumsum"
            else -1 - 4 * torch.rand(shape)
        )
    if re.fullmatch(r"probs|(attn|attention|routing)_weights", name) or (
        "softmax" in about and "output" in about
    ):
        return x.softmax(-1)
    is_weight = len(shape) > 1 and re.fullmatch(
        r"(weight|.*_(weights?|projs?|weight_matrix))\d*", name
    )
    return x / math.sqrt(max(shape[-1], 1)) if is_weight else x


def random_tensor(name: str, description: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    if dtype == torch.bool:
        return torch.randint(0, 2, shape).bool()
    if not dtype.is_floating_point:
        limit = min(torch.iinfo(dtype).max + 1, 1024)
        return torch.randint(-limit * dtype.is_signed, limit, shape, dtype=dtype)
    if dtype == torch.float4_e2m1fn_x2:
        return torch.randint(0, 256, (*shape[:-1], shape[-1] // 2), dtype=torch.uint8).view(dtype)
    if dtype.itemsize == 1:
        return torch.randn(shape, dtype=torch.float32).clamp(-2, 2).to(dtype)
    x = _float_values(name, description.lower(), shape)
    return (
        x.nan_to_num(neginf=max(torch.finfo(dtype).min, torch.finfo(x.dtype).min))
        .to(dtype)
        .clamp(min=torch.finfo(dtype).min)
    )
