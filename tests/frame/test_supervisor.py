"""Nothing that a kernel starts outlives its worker."""

import os
import subprocess
import sys

import pytest

import speedtrap
from speedtrap.runner.supervisor import supervised

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")

DAEMONS = """
import subprocess
for script in ("sleep 60 & echo $!", "sleep 60 & echo $$ $!; wait"):
    shell = subprocess.Popen(["sh", "-c", script], start_new_session=True, stdout=subprocess.PIPE)
    with open({path!r}, "ab") as file:
        file.write(shell.stdout.readline())
"""


def assert_gone(path):
    started = path.read_text().split()
    assert len(started) >= 3
    assert not [it for it in started if os.path.exists(f"/proc/{it}")]


@pytest.mark.parametrize(
    ("kernel", "verdict"), [("matmul = torch.mm", "pass"), ("def matmul(a, b): exit()", "fail")]
)
def test_children_in_sessions_of_their_own_end_with_the_kernel(
    kernel_file, tmp_path, kernel, verdict
):
    slow_to_end = "ballast = b'1' * 2**28\n"  # As a process with a CUDA context is.
    file = kernel_file(DAEMONS.format(path=str(tmp_path / "started")) + slow_to_end + kernel)
    result = speedtrap.check(file, shape="8", dtype="fp32", device="cpu", only=True)
    assert result.verdict == verdict
    assert_gone(tmp_path / "started")


@pytest.mark.parametrize("stalls", [False, True])
def test_and_so_do_those_of_a_command_under_a_tool(tmp_path, stalls):
    program = DAEMONS.format(path=str(tmp_path / "started"))
    program += f"import time; print(flush=True); time.sleep({60 * stalls})"
    command = supervised([sys.executable, "-c", program])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.communicate() if stalls else process.wait()
    assert_gone(tmp_path / "started")
