"""The example that opens docs/judging.md, with two bugs planted in it."""

import runpy
from pathlib import Path

import pytest

import speedtrap

FOLDER = Path(__file__).parents[2] / "examples/geglu"
pytestmark = pytest.mark.triton


@pytest.fixture
def judge(device, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    if device == "cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "1")
    problem = runpy.run_path(str(FOLDER / "problem.py"))["PROBLEM"]

    def assert_correct(right="", wrong=""):
        text = (FOLDER / "triton_geglu.py").read_text().replace("BLOCK = 1024", "BLOCK = 64")
        assert right in text
        (path := tmp_path / "kernel.py").write_text(text.replace(right, wrong))
        sizes = {"rows": 2, "cols": 128} if device == "cpu" else {"cols": 1024}
        speedtrap.assert_correct(path, problem, backward=True, device=device, set=sizes)

    return assert_correct


@pytest.mark.long(25)
def test_it_passes(judge):
    judge()


@pytest.mark.long(25)
def test_a_tail_bug_fails_at_a_small_case(judge):
    with pytest.raises(AssertionError, match=r"smallest failing case: 1x(65|127) "):
        judge("triton.cdiv(cols, BLOCK)", "max(cols // BLOCK, 1)")


@pytest.mark.long(25)
def test_a_gradient_bug_fails_at_a_small_case(judge):
    with pytest.raises(AssertionError, match=r"(?s)gradient of `x`.*smallest failing case: 1x1 "):
        judge("upstream * up * slope", "upstream * up * below")
