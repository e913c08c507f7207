"""Each op runs in a loop beside PyTorch. `pytest -s` shows the times; none is asserted."""

import time

import torch
from library.samples import PLAINEST, assert_near, each

CALLS = 200


@each(PLAINEST)
def test_a_loop_of_calls(sample, device):
    inputs, microseconds = sample.inputs(device), []
    for function in (sample, sample.plain):
        function(*inputs)
        start = time.perf_counter()
        results = [function(*inputs) for _ in range(CALLS)]
        if device == "cuda":
            torch.cuda.synchronize()
        microseconds.append((time.perf_counter() - start) / CALLS * 1e6)
        assert_near(results[-1], sample.exact(*inputs))
    print("\n{} on {}: {:.1f} us a call, PyTorch {:.1f}".format(sample.op, device, *microseconds))
