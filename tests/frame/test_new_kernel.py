"""A kernel added by following the guide touches only its own folder."""

import re
import shutil
from pathlib import Path

import pytest
from support import json_lines, run_cli

from speedtrap.toolchains import cuda
from speedtrap.toolchains.native import PACKAGE

GUIDE = (Path(__file__).parents[2] / "docs" / "adding-a-kernel.md").read_text()

pytestmark = pytest.mark.cuda


@pytest.fixture
def with_the_guides_kernel(tmp_path):
    if not cuda.TOOLCHAIN.version():
        pytest.skip(cuda.TOOLCHAIN.remedy)
    folder = shutil.copytree(PACKAGE, tmp_path / "speedtrap") / "ops" / "matmul" / "mine"
    folder.mkdir()
    for name, language in (("dot.cu", "cpp"), ("kernels.py", "python")):
        (folder / name).write_text(re.search(f"```{language}\n(.*?)```", GUIDE, re.S)[1])
    return {"PYTHONPATH": tmp_path}


def test_it_is_found_and_builds(with_the_guides_kernel):
    done = run_cli("build", "matmul", "--kernel", "dot", "--json", **with_the_guides_kernel)
    assert [it["state"] for it in json_lines(done.stdout)] == ["built"], done.stderr


@pytest.mark.hopper
@pytest.mark.long(40)
def test_it_passes(with_the_guides_kernel):
    done = run_cli("check", "dot", **with_the_guides_kernel)
    assert done.returncode == 0, done.stdout
