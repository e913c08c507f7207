"""Asks a GPU what the choice of a plan needs to know about it."""

from functools import cache

import torch

from speedtrap.ops.matmul.cuda.problem import Card
from speedtrap.toolchains import driver
from speedtrap.torch_internals import current_cuda_stream

_EMPTY_KERNEL = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }"
_SHARED_BYTES = 200 << 10  # So that one block takes a whole multiprocessor.


def card_of(device: int) -> Card:
    """As much of it as the current stream may use, which is a part in a green context."""
    with torch.cuda.device(device):
        driver.enter_device(device)
        return _card(device, driver.multiprocessors(current_cuda_stream(device)))


@cache
def _card(device: int, count: int) -> Card:
    card, stream = torch.cuda.get_device_properties(device), current_cuda_stream(device)
    bandwidth = card.memory_clock_rate * card.memory_bus_width / 4e3  # kHz, bits, both edges.
    empty = driver.Function(_EMPTY_KERNEL, "empty", _SHARED_BYTES)
    # A cluster cannot span two GPCs, whose sizes differ from card to card.
    clusters = {size: empty.resident_clusters(size, 128, stream) for size in range(2, 9)}
    filled = [size * min(resident, count // size) for size, resident in clusters.items()]
    name = card.name if count == card.multi_processor_count else f"{card.name}, {count} SMs"
    return Card(name, count, bandwidth, (count, *filled))
