"""A race in a green context is measured against that context's share of the card."""

import subprocess
import sys

import pytest

import speedtrap
from speedtrap.records.store import read_records
from speedtrap.timing.roofline import peaks_of

pytestmark = pytest.mark.hopper

QUICK = {"shape": "512", "dtype": "bf16", "baseline": "torch", "repeat": 2, "rest": 0}
ENTER = """
from torch.cuda.green_contexts import GreenContext
torch.cuda.synchronize()
green = GreenContext.create(num_sms=16, device_id=0)
green.set_context()
"""


def share_of_peak(record):
    peaks = peaks_of(record.machine["card"])
    return pytest.approx(record.roofline["peak_tflops"] / peaks.half * peaks.multiprocessors, 1e-3)


def test_a_kernel_that_enters_one_gets_its_roofline(kernel_file):
    file = kernel_file(ENTER + "def matmul(a, b): return a @ b")
    baseline, record = speedtrap.bench(kernel=file, **QUICK)
    assert record.verdict == "pass", record.findings
    assert share_of_peak(record) == 16
    assert share_of_peak(baseline) == baseline.machine["multiprocessors"]


@pytest.mark.long(30)
def test_workers_get_as_many_sms_as_the_caller_has(kernel_file, tmp_path):
    file = kernel_file("""
        from speedtrap.timing.partition import green_multiprocessors
        def matmul(a, b):
            assert green_multiprocessors() == 16
            return a @ b
    """)
    options = {**QUICK, "kernel": str(file), "out": str(tmp_path / "green.jsonl")}
    program = f"import torch, speedtrap\n{ENTER}\nspeedtrap.bench(**{options})"
    subprocess.run([sys.executable, "-c", program], check=True)
    records = [*read_records(tmp_path / "green.jsonl")]
    assert [it.verdict for it in records] == ["pass", "pass"], records[-1].findings
    assert all(
        it.machine["card"].endswith("(16 SMs)") and share_of_peak(it) == 16 for it in records
    )
