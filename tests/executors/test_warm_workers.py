"""Workers that start ahead of need."""

import time

import speedtrap
from speedtrap.runner import warm_workers

TIMEOUT = 77.0
"""Warm workers are kept by timeout, so no other test gets these."""
NOTES_ITS_PROCESS = """
import os
open(os.environ["NOTEBOOK"], "a").write(f"{os.getpid()} ")
matmul = torch.mm
"""


def test_a_warm_worker_serves_one_kernel_in_todays_surroundings(
    kernel_file, tmp_path, monkeypatch, device
):
    warm_workers.prestart(device, TIMEOUT)
    monkeypatch.setenv("NOTEBOOK", str(tmp_path / "processes"))
    options = {"shape": "8", "dtype": "fp32", "only": True, "device": device, "timeout": TIMEOUT}
    first = warm_workers._idle[0]
    for _ in range(3):
        assert speedtrap.check(kernel_file(NOTES_ITS_PROCESS), **options)
        assert first not in warm_workers._idle
    assert len(set((tmp_path / "processes").read_text().split())) == 3


def test_a_warm_worker_that_died_is_not_blamed_on_a_kernel():
    warm_workers.prestart("cpu", TIMEOUT)
    for _, worker in warm_workers._idle:
        worker.hang_up()
        assert worker._exit_status(30) is not None
    options = {"shape": "8", "dtype": "fp32", "only": True, "device": "cpu", "timeout": TIMEOUT}
    assert speedtrap.check("torch", **options)


def test_a_worker_warms_up_on_any_op_and_is_still_taken(device):
    warm_workers.dismiss()
    for op in ("matmul", "rms_norm", "attention"):
        warm_workers.prestart(device, TIMEOUT, count=1, op=op)
        worker = warm_workers._idle[0][1]
        time.sleep(0.5)
        assert warm_workers.new_worker(device, TIMEOUT, 0, takes_triton=False) is worker
        worker.close()
