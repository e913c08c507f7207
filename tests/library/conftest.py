import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def on_our_kernels():
    """A fallback to PyTorch would let every test here pass without running a kernel of ours."""
    with warnings.catch_warnings():
        if not torch.cuda.is_available() or torch.cuda.get_device_capability() == (9, 0):
            warnings.filterwarnings("error", r"speedtrap\.\w+ falls back to torch")
        yield
