"""Executors: a station on each card, here or on a Ray cluster, and a queue of jobs for them."""

from speedtrap.core.errors import UsageError, unknown
from speedtrap.workflows.executors.pool import Pool

EXECUTORS = ("local", "ray")


def check_executor(executor: str, address: str | None) -> None:
    if executor not in EXECUTORS:
        raise unknown("executor", executor, EXECUTORS)
    if address is not None and executor != "ray":
        raise UsageError("--address names a Ray cluster, so it needs --executor ray")


def open_pool(
    executor: str, address: str | None, device: str | None, confined: bool = False
) -> Pool:
    """With no device, the GPUs if there are any. `confined` is for code that nobody has read."""
    check_executor(executor, address)
    if device not in (None, "cpu", "cuda"):
        raise unknown("device", str(device), ("cpu", "cuda"))
    if executor == "ray":
        from speedtrap.workflows.executors.cluster import ray_pool

        return ray_pool(address, device, confined)
    from speedtrap.workflows.executors.local import local_pool

    return local_pool(device, confined)
