import os
import warnings
from pathlib import Path

import pytest
import torch

import speedtrap
from speedtrap.toolchains import cache


@pytest.fixture(autouse=True)
def on_our_kernels():
    """A fallback to PyTorch would let every test here pass without running a kernel of ours."""
    with warnings.catch_warnings():
        if not torch.cuda.is_available() or torch.cuda.get_device_capability() == (9, 0):
            warnings.filterwarnings("error", r"speedtrap\.\w+ falls back to torch")
        warnings.filterwarnings("ignore", ".*no kernel of ours takes fp8 on cpu")
        warnings.filterwarnings("ignore", r".*grouped_matmul.*no kernel of ours takes fp32 on cuda")
        warnings.filterwarnings("ignore", r".*attention.*no kernel of ours takes (fp32|.* on cpu)")
        yield


@pytest.fixture(autouse=True, scope="session")
def on_the_staged_package():
    """Under CTest, the source tree must not stand in for the installed copy."""
    if stage := os.environ.get("SPEEDTRAP_TEST_STAGE"):
        assert Path(stage).resolve() in Path(speedtrap.__file__).resolve().parents
        assert cache.jit_forbidden()
