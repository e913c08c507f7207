"""On Hopper every other launch is slower, so a turn's calls must fall on both kinds."""

from unittest.mock import Mock

import pytest

from speedtrap.timing import spacer


@pytest.mark.parametrize("kernels_a_call", [1, 2, 3])
@pytest.mark.parametrize("calls", [4, 16, 32])
def test_half_of_the_calls_start_on_an_even_launch(calls, kernels_a_call, monkeypatch):
    for name in ("Function", "call", "torch", "ctypes"):
        monkeypatch.setattr(spacer, name, Mock())
    launch, between = spacer.Function().launch, spacer.Spacer()
    even = 0
    for index in range(calls):
        between.before(index, calls, stream=0)
        even += launch.call_count % 2 == 0
        for _ in range(kernels_a_call):
            launch()
    assert even == calls // 2
    assert spacer.call.call_count == calls
