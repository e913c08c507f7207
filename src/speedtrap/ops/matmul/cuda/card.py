"""Asks a GPU what the choice of a plan needs to know about it."""

import ctypes
from ctypes import byref, c_int, c_uint32, c_void_p
from functools import cache

import torch

from speedtrap.ops.matmul.cuda.problem import Card
from speedtrap.toolchains import driver

_EMPTY_KERNEL = b".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }"
_SHARED_BYTES = 200 << 10  # So that one block takes a whole multiprocessor.
_MAX_DYNAMIC_SHARED_BYTES, _CLUSTER_DIMENSION = 8, 4  # Attributes of a function and of a launch.


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid_block_and_shared_bytes", c_uint32 * 7),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint32),
    )


def _filled(function: c_void_p, cluster: int) -> int:
    """A cluster cannot span two groups of multiprocessors, whose sizes differ from card to card."""
    attribute, clusters = (c_uint32 * 18)(_CLUSTER_DIMENSION, 0, cluster, 1, 1), c_int()
    sizes = (c_uint32 * 7)(cluster, 1, 1, 128, 1, 1, _SHARED_BYTES)
    config = _LaunchConfig(sizes, None, ctypes.addressof(attribute), 1)
    driver.call("cuOccupancyMaxActiveClusters", byref(clusters), function, byref(config))
    return clusters.value * cluster


@cache
def card_of(device: int) -> Card:
    card, module, function = torch.cuda.get_device_properties(device), c_void_p(), c_void_p()
    bandwidth = card.memory_clock_rate * card.memory_bus_width / 4e3  # kHz, bits, both edges.
    with torch.cuda.device(device):
        driver.enter_device(device)
        driver.call("cuModuleLoadData", byref(module), _EMPTY_KERNEL)
        driver.call("cuModuleGetFunction", byref(function), module, b"empty")
        driver.call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, _SHARED_BYTES)
        filled = tuple(_filled(function, cluster) for cluster in range(2, 9))
    count = card.multi_processor_count
    return Card(card.name, count, bandwidth, (count, *filled))
