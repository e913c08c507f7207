"""Filling Triton's cache, against a stand-in for the card."""

import json
import os
import subprocess
import sys

import pytest
from support import run_cli

from speedtrap.core.case import Case
from speedtrap.runner.precompile import _in_order

PROGRAM = """
import contextlib, os, pathlib, types, torch, triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from speedtrap.runner.parallel_compile import compile_ahead
from speedtrap.runner.triton_warm_up import compile_and_launch

triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda device: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
    launcher_cls=lambda source, metadata: pathlib.Path(f"launcher-{os.getpid()}").touch(),
))

@triton.jit
def fill(x, n, WIDTH: tl.constexpr):
    tl.store(x + tl.arange(0, WIDTH), 1.0, tl.arange(0, WIDTH) < n)

def call(n, width):
    if n < 0:
        raise NotImplementedError
    fill[(1,)](torch.empty(64), n, width)

with contextlib.suppress(AttributeError):  # The stand-in cannot launch.
    compile_and_launch("cpu")
assert not triton.knobs.compilation.always_compile
for mark in pathlib.Path().glob("launcher-*"):
    mark.unlink()

calls = [(-1, 64), (16, 64), (32, 64), (16, 63), (17, 64), (1, 64), (19, 64)]
compile_ahead((lambda: call(*it) for it in calls), processes=2)
print("returned")
"""


@pytest.mark.triton
def test_each_specialisation_is_compiled_once_whatever_the_others_raise(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {**os.environ, "TRITON_CACHE_DIR": str(tmp_path), "TRITON_INTERPRET": "0"}
    done = subprocess.run(
        [sys.executable, "program.py"], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.stdout == b"returned\n", done.stderr
    built = [json.loads(it.read_text())["name"] for it in tmp_path.glob("*/fill.json")]
    assert built == ["fill"] * 3  # For n a multiple of 16, 1, and neither.
    assert len([*tmp_path.glob("launcher-*")]) == 3
    assert len([*tmp_path.glob("*/_square.cubin")]) == 1


def test_the_first_case_of_each_later_dtype_is_compiled_first():
    cases = [Case({"n": n}, dtype) for dtype in ("fp32", "fp16", "bf16") for n in (1, 2)]
    assert [*map(str, _in_order(cases))] == ["1 fp16", "1 bf16", "2 fp32", "2 fp16", "2 bf16"]


@pytest.mark.triton
def test_a_file_may_still_choose_the_interpreter_for_itself(tmp_path, monkeypatch):
    """Workers usually find Triton imported already."""
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    path = tmp_path / "own.py"
    path.write_text(
        "import os\nos.environ['TRITON_INTERPRET'] = '1'\nimport triton.language as tl\n"
        "assert type(tl.cdiv).__name__ == 'InterpretedFunction'\n"
        "def add(x, y):\n    return x + y\n"
    )
    done = run_cli("check", path, "--shape", 64, "--only")
    assert done.returncode == 0, done.stdout + done.stderr
