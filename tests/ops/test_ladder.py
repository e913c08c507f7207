"""Each rung's idea is in its machine code, and is missing from the rungs below."""

from itertools import pairwise

import pytest
import torch
from sass import count, functions_of

import speedtrap
from speedtrap.ops.matmul.ladder import cublas_fp16
from speedtrap.ops.matmul.ladder.kernels import KERNELS
from speedtrap.ops.registry import get_kernel
from speedtrap.records.store import read_records

FP32_RUNGS = [0, 1, 2, 3, 4, 5, 7, 8, 9]
FIRST_RUNG_WITH = {
    "UTMALDG": 1,  # A load by TMA.
    "HGMMA": 1,
    "SYNCS.ARRIVE.TRANS64.A1T0": 3,  # A consumer gives a stage back to the producer.
    "HGMMA.64x256x16": 4,
    "WARPGROUP.DEPBAR.LE gsb0, 0x1": 5,  # A wait that leaves one group running.
    "UTMALDG.3D.MULTICAST": 8,
    "UTMASTG": 9,  # A store by TMA.
}


def barriers(code):
    return count(code, "SYNCS.EXCH")


@pytest.mark.cuda
@pytest.mark.parametrize("rung", FP32_RUNGS)
def test_a_rung_has_its_own_technique_and_those_below_but_none_above(rung):
    functions = functions_of(f"hopper_v{rung}")
    assert len(functions) == 4  # fp16 and bf16, each with b in either order.
    for code in functions:
        code = [it.replace(".RED.", ".") for it in code]  # An arrival in another block.
        found = {it for it in FIRST_RUNG_WITH if count(code, it)}
        assert found == {it for it, first in FIRST_RUNG_WITH.items() if first <= rung}
        assert bool(count(code, "HMMA")) == bool(count(code, "LDSM")) == (rung == 0)
        assert all(".F32" in it for it in code if it.startswith(("HMMA", "HGMMA")))


@pytest.mark.cuda
def test_the_ring_starts_two_stages_ahead_of_its_loop():
    for single, ring in zip(functions_of("hopper_v1"), functions_of("hopper_v2"), strict=True):
        assert (count(single, "SYNCS.ARRIVE"), count(ring, "SYNCS.ARRIVE")) == (1, 1 + 2)


@pytest.mark.cuda
@pytest.mark.parametrize(("name", "stages"), [("v5_2_stages", 2), ("v5_3_stages", 3), ("v5", 4)])
def test_each_stage_has_a_full_and_an_empty_barrier(name, stages):
    assert {barriers(code) for code in functions_of(f"hopper_{name}")} == {2 * stages}


@pytest.mark.cuda
def test_only_persistent_rungs_step_by_the_size_of_the_grid():
    for rung in (5, 7):
        for code in functions_of(f"hopper_v{rung}"):
            assert any("c[0x0][0xc]" in it for it in code) == (rung == 7)  # gridDim.x


@pytest.mark.cuda
def test_rung_6_sums_in_fp16():
    for code in functions_of("hopper_v6"):
        assert count(code, "HGMMA") == count(code, "HGMMA.64x256x16.F16") == 4


def test_only_rung_6_and_its_baseline_are_of_a_lower_class_and_nothing_is_chosen_automatically():
    lower = {it.name: it.precision for it in KERNELS if it.precision != "fp32"}
    assert lower == dict.fromkeys(["hopper_v6", "torch_fp16_accumulate"], "fp16-accumulate")
    assert {it.rank for it in KERNELS} == {0}


def test_the_fp32_rungs_form_one_chain():
    for below, above in pairwise(FP32_RUNGS):
        assert get_kernel("matmul", f"hopper_v{above}").parent == f"hopper_v{below}"


def test_the_fp16_baseline_allows_fp16_sums_only_during_its_own_call(monkeypatch):
    settings = torch.backends.cuda.matmul
    monkeypatch.setattr(torch, "matmul", lambda *_, out: settings.allow_fp16_accumulation)
    assert cublas_fp16.matmul(None, None) is True
    assert settings.allow_fp16_accumulation is False


@pytest.mark.hopper
@pytest.mark.parametrize("rung", range(10))
def test_a_rung_writes_nothing_past_a_ragged_row(rung):
    a, b = (torch.ones(shape, dtype=torch.half, device="cuda") for shape in ((1, 8), (8, 5)))
    memory = torch.zeros(2, 16, dtype=torch.half, device="cuda")
    get_kernel("matmul", f"hopper_v{rung}").program.load()(a, b, out=memory[:1, :5])
    assert memory.flatten().tolist() == [8] * 5 + [0] * 27


def test_a_record_holds_the_macros_that_tell_two_rungs_apart(tmp_path):
    options = {"shape": "128", "dtype": "fp16", "only": True, "out": tmp_path / "records.jsonl"}
    for name in ("hopper_v4", "hopper_v5"):
        speedtrap.check(name, **options)
    macros = [it.extra["macros"] for it in read_records(options["out"])]
    assert macros == [{"STAGES": "4", "OVERLAP": overlap} for overlap in "01"]
