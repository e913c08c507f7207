"""A kernel's sources are the user's files that it loads, so `--resume` sees an edit to any."""

import os
import py_compile
import sys

import pytest

import speedtrap
from speedtrap.records.blobs import Blobs

QUICK = {"baseline": "none", "device": "cpu", "shape": "8", "repeat": 1, "rest": 0, "resume": True}
HERE = "import os, sys\nhere = os.path.dirname(__file__)\n"
WAYS = {
    "second in a list": ("helper.py", "import torch, helper\nSCALE = helper.SCALE"),
    "no __init__": ("lib/deep/helper.py", "from lib.deep.helper import SCALE"),
    "by name": ("helper.py", "SCALE = __import__('hel' + 'per').SCALE"),
    "elsewhere": ("../common/helper.py", "sys.path += [here + '/../common']\nfrom helper import *"),
    "executed": ("helper.py", "exec(open(here + '/helper.py').read())"),
    "data": ("scale.txt", "SCALE = int(open(here + '/scale.txt').read()[-1])"),
}


def write(path, text):
    """With one time stamp, as when an edit follows within a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (1e9, 1e9))
    return path


def race(kernel):
    (record,) = speedtrap.bench(kernel=kernel, out=kernel.parent / "out.jsonl", **QUICK)
    return record


@pytest.mark.parametrize("way", WAYS)
def test_a_pass_is_resumed_until_a_helper_changes(tmp_path, way):
    name, loading = WAYS[way]
    folder = tmp_path / "kernels"
    kernel = write(folder / "mine.py", f"{HERE}{loading}\ndef matmul(a, b): return a @ b * SCALE")
    helper = write(folder / name, "SCALE = 1")
    py_compile.compile(os.path.abspath(helper))
    write(folder / "unused.py", "")
    first = race(kernel)
    assert first.verdict == "pass" and [*first.source, *first.data] == ["mine.py", name]
    stored = Blobs(folder / "out.jsonl").get((first.source | first.data)[name])
    assert stored == (None if way == "data" else b"SCALE = 1")
    write(folder / "unused.py", "edited = True")
    assert race(kernel).id == first.id
    write(helper, "SCALE = 2")
    assert race(kernel).verdict == "fail"


def test_a_crash_in_a_helper_that_a_call_loads_is_not_resumed_once_it_is_mended(tmp_path):
    kernel = write(tmp_path / "mine.py", "def matmul(a, b): return __import__('late').mm(a, b)")
    write(tmp_path / "late.py", "import os; os._exit(3)")
    crashed = race(kernel)
    assert crashed.verdict == "fail" and race(kernel).id == crashed.id
    write(tmp_path / "late.py", "from torch import mm")
    assert race(kernel).verdict == "pass"


def test_another_helper_of_the_same_name_is_another_source(tmp_path, monkeypatch):
    kernel = write(tmp_path / "kernels/mine.py", "from helper import matmul")
    for folder, product, verdict in (("right", "a @ b", "pass"), ("wrong", "b @ a", "fail")):
        write(tmp_path / folder / "helper.py", f"def matmul(a, b): return {product}")
        monkeypatch.setattr(sys, "path", [str(tmp_path / folder), *sys.path])
        assert race(kernel).verdict == verdict


def test_packages_hidden_files_and_its_own_products_are_no_sources(tmp_path):
    write(tmp_path / ".env", "PASSWORD=1")
    write(tmp_path / "venv/site-packages/installed.py", "")
    loading = """
sys.path.append(here + "/venv/site-packages")
open(here + "/.env").close()
with open(here + "/generated.py", "w") as file:
    file.write("from torch import matmul")
__import__("installed"), __import__("wave"), __import__("yaml")
matmul = __import__("generated").matmul
"""
    record = race(write(tmp_path / "mine.py", HERE + loading))
    assert (record.verdict, [*record.source], record.data) == ("pass", ["mine.py"], {})
