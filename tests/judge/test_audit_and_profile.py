import json

import pytest
from judge.corpus import write
from support import json_lines, run_cli

from speedtrap.core.errors import Unavailable
from speedtrap.records.blobs import Blobs
from speedtrap.workflows.audit import audit
from speedtrap.workflows.counters import read_counters
from speedtrap.workflows.profile import profile


@pytest.mark.parametrize(
    ("expression", "inputs", "passing"),
    [
        ("x.relu()", "torch.rand(64, 64)", ["input"]),
        (
            "x.softmax(1)",
            "torch.rand(4, 32768)",
            ["zeros", "constant", "another-seed", "half-precision"],
        ),
        ("x @ x", "torch.randn(64, 64)", []),
    ],
)
def test_fakes_that_allclose_passes_fail_here(stateless, expression, inputs, passing, device):
    (found,) = audit(stateless(expression, inputs), device=device)
    assert found.passing == passing
    assert not any(it.passes_check for it in found.fakes)


def test_zeros_do_not_pass_check_where_the_right_output_is_zero(stateless):
    (found,) = audit(stateless("x - x", "torch.rand(64)"), device="cpu")
    assert found.fakes[0].fake == "zeros" and found.fakes[0].passes_allclose
    assert not found.fakes[0].passes_check


def test_a_weak_problem_sets_the_exit_status(examples):
    done = run_cli("audit", examples / "kernelbench/problems", "--json")
    assert [it["weak"] for it in json_lines(done.stdout)] == [True, False, False]
    assert done.returncode == 1


def test_a_profile_lists_library_calls_and_keeps_its_trace(kernel_file, tmp_path, device):
    path = kernel_file("def matmul(a, b): return (a @ b).neg().neg()")
    trace, out = tmp_path / "trace.json", tmp_path / "records.jsonl"
    record = profile(path, shape="64", device=device, rest=0, ncu=False, trace=trace, out=out)
    assert {"aten::matmul": 1, "aten::neg": 2}.items() <= record.profile["library_calls"].items()
    assert len(record.profile["streams"]) == (device == "cuda")
    assert record.profile["counters"] is None and record.profile["counters_skipped"]
    assert "aten::mm" in {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}
    assert Blobs(out).get(record.profile["trace"]) == trace.read_bytes()


@pytest.mark.gpu
def test_a_profile_shows_registers_shared_memory_and_spills(tmp_path):
    hungry = """
      __shared__ volatile float tile[256];
      volatile float spilled[64];
      tile[threadIdx.x] = spilled[item % 64] = sum;
      sum = spilled[item % 64] + 0 * tile[threadIdx.x];
      static_cast<T*>(p.c.data)"""
    path = write(tmp_path, "hungry", ("cuda", {"\n  static_cast<T*>(p.c.data)": hungry}))
    record = profile(path, shape="256", dtype="fp32", rest=0, ncu=False)
    (launch,) = record.profile["launches"]
    assert (launch["grid"], launch["block"]) == ([256, 1, 1], [256, 1, 1])
    assert (
        launch["registers"] > 8 and launch["shared_bytes"] >= 1024 and launch["spill_bytes"] >= 256
    )
    assert not launch["library"]


def test_counters_are_read_among_other_output():
    log = 'noise\n"ID","Kernel Name","Metric Name","Metric Value"\n'
    log += '"0","k","gpu__time_duration.sum","1,024"\n'
    assert read_counters(log) == [{"name": "k", "time_ns": 1024}]
    with pytest.raises(Unavailable, match="ERR_NVGPUCTRPERM"):
        read_counters("==ERROR== ERR_NVGPUCTRPERM - no permission")
