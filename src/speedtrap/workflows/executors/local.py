"""The local executor: a judge process on each visible GPU, or one for the CPU."""

import os
from collections.abc import Sequence
from functools import partial

from speedtrap.workflows.executors.judge_process import JudgeProcess
from speedtrap.workflows.executors.pool import Pool


def visible_cards() -> list[str]:
    """A value of CUDA_VISIBLE_DEVICES for each GPU. Counting them opens none."""
    import torch

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [it.strip() for it in named.split(",")][:count] if named else [*map(str, range(count))]


def local_pool(device: str | None, confined: bool) -> Pool:
    cards: Sequence[str | None] = [] if device == "cpu" else visible_cards()
    openers = [partial(JudgeProcess, card, confined) for card in cards or [None]]
    return Pool(device or ("cuda" if cards else "cpu"), openers)
