import warnings

import pytest


@pytest.fixture(autouse=True)
def attention_on_any_device(monkeypatch):
    """`accelerate` leaves attention to PyTorch where it has no kernel. Without that rule the op's
    last resort runs, which tests on a CPU what the op is asked for."""
    pytest.importorskip("transformers")
    monkeypatch.setattr("speedtrap.models.huggingface.attention._has_kernel", lambda *_: True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*attention.* falls back")
        yield
