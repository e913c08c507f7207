"""Asks a GPU what the choice of a plan needs to know about it."""

from functools import cache

import torch

from speedtrap.ops.matmul.cuda.problem import Card
from speedtrap.toolchains import driver

_EMPTY_KERNEL = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }"
_SHARED_BYTES = 200 << 10  # So that one block takes a whole multiprocessor.


@cache
def card_of(device: int) -> Card:
    card = torch.cuda.get_device_properties(device)
    bandwidth = card.memory_clock_rate * card.memory_bus_width / 4e3  # kHz, bits, both edges.
    with torch.cuda.device(device):
        driver.enter_device(device)
        empty = driver.Function(_EMPTY_KERNEL, "empty", _SHARED_BYTES)
        # A cluster cannot span two groups of multiprocessors, whose sizes differ from card to card.
        filled = [size * empty.resident_clusters(size, threads=128) for size in range(2, 9)]
    count = card.multi_processor_count
    return Card(card.name, count, bandwidth, (count, *filled))
