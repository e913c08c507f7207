"""A wheel with its kernels built serves a machine that has no compiler."""

import platform
import re
import shutil
import subprocess

import pytest
from support import json_lines

from speedtrap.ops.registry import all_kernels

FALLS_BACK = """
import torch, speedtrap, pytest
with pytest.warns(match="falls back to torch .*install g"):
    assert speedtrap.add(torch.ones(3), torch.ones(3)).tolist() == [2, 2, 2]
"""
BACKWARD = """
import torch
from speedtrap.ops.softmax.training import softmax_backward
x = torch.ones(1, device={device!r})
assert softmax_backward(x, x, kernel={kernel!r}).item() == 0
"""


@pytest.mark.long(30)
def test_it_runs_with_no_compiler(environment, make_wheel, device):
    kernel = f"{device}_rows"
    done = make_wheel("--prebuilt", f"softmax:{kernel}")
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"{platform.machine()}.whl\n")
    environment.install(done.stdout.strip())
    environment.hide_compilers()

    found = json_lines(environment.run("speedtrap", "doctor", "--json"))
    assert [it for it in found if it["part"] in ("cpp", "cuda", "triton") and it["found"]] == []
    options = ["--device", device, "--shape", 64, "--baseline", "none", "--repeat", 2, "--rest", 0]
    records = json_lines(environment.run("speedtrap", "bench", "softmax", "--json", *options))
    assert {(it["kernel"], it["verdict"]) for it in records} == {(kernel, "pass")}
    environment.run("python", "-c", FALLS_BACK)
    environment.run("python", "-c", BACKWARD.format(device=device, kernel=kernel))
    assert not (environment.folder / "cache").exists()


@pytest.mark.parametrize(
    ("word", "variables", "message"),
    [
        ("sofmax", {}, "did you mean 'softmax'"),
        ("softmax:torch", {}, "cannot prebuild softmax:torch: it runs through pytorch"),
        ("cpu", {"CXX": "no-such-compiler"}, "install g++"),
    ],
)
def test_no_wheel_is_made_that_lacks_a_kernel(make_wheel, tmp_path, word, variables, message):
    done = make_wheel("--prebuilt", word, SPEEDTRAP_CACHE=str(tmp_path), **variables)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.cpp
@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86-64 machine code")
@pytest.mark.skipif(not shutil.which("objdump"), reason="needs objdump")
@pytest.mark.parametrize(
    "kernel",
    [it for it in all_kernels() if it.language == "cpp" and len(it.program.units()) == 1],
    ids=lambda it: it.op,
)
def test_avx_is_only_in_the_functions_that_are_chosen_at_run_time(kernel):
    (unit,) = kernel.program.units()
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", unit.build()], text=True)
    functions = re.split(r"(?m)^[0-9a-f]+ <(.+)>:$", code)
    bodies = zip(functions[1::2], functions[2::2], strict=True)
    with_avx = [name for name, body in bodies if re.search(r":\tv[a-z]", body)]
    assert with_avx or "attention" in kernel.op  # That one is plain C++.
    assert [it for it in with_avx if not re.search("(Isa|Halves)ILi(8|16)E", it)] == []
