"""Executors run jobs: in this process, or in a judge process on each card, here or under Ray."""

from speedtrap.core.errors import unknown
from speedtrap.workflows.executors.base import Executor, InProcess
from speedtrap.workflows.executors.local import local_pool, visible_cards
from speedtrap.workflows.executors.pool import Pool


def open_pool(
    executor: str | None, address: str | None, device: str | None, confined: bool = False
) -> Pool:
    """With no device, the GPUs if there are any. `confined` is for code that nobody has read."""
    if device not in (None, "cpu", "cuda"):
        raise unknown("device", str(device), ("cpu", "cuda"))
    if executor == "ray":
        from speedtrap.workflows.executors.cluster import ray_pool

        return ray_pool(address, device, confined)
    return local_pool(device, confined)


def open_executor(
    executor: str | None, address: str | None, device: str | None, isolate: bool = False
) -> Executor:
    """On one local card, jobs run in this process, unless `isolate` asks for another."""
    one_card = executor == "local" and (device == "cpu" or len(visible_cards()) < 2)
    if executor is None or (one_card and not isolate):
        return InProcess()
    return open_pool(executor, address, device)
