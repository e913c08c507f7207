"""A GPU that cannot be opened says nothing about a kernel."""

from unittest.mock import Mock

import pytest
import torch

from speedtrap.core.errors import Unavailable
from speedtrap.runner import service

FULL = RuntimeError("CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation'")


@pytest.fixture
def set_device(monkeypatch):
    monkeypatch.setattr(service, "_CONTEXT_WAITS", (0, 0))
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda, "set_device", mock := Mock())
    return mock


def test_a_passing_lack_of_memory_is_waited_out(set_device):
    set_device.side_effect = [FULL, FULL, None]
    service.open_context(0)
    assert set_device.call_count == 3


@pytest.mark.parametrize(("error", "tries"), [(FULL, 3), (RuntimeError("CUDA error: busy"), 1)])
def test_a_lasting_failure_is_not_the_kernels(set_device, error, tries):
    set_device.side_effect = error
    with pytest.raises(
        Unavailable, match=r"cannot open a CUDA context: CUDA error: [a-z ]+$"
    ) as it:
        service.open_context(0)
    assert set_device.call_count == tries
    assert service._failure(it.value, None)["failure"] == "unavailable"
