"""The whole command, on the CPU and on a tiny problem."""

import gzip
import json
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
from support import json_lines, kinds, run_cli

from speedtrap.records.blobs import Blobs
from speedtrap.records.store import read_records
from speedtrap.runner import sandbox
from speedtrap.workflows.evolve import run
from speedtrap.workflows.evolve.evaluator import Evaluator
from speedtrap.workflows.evolve.keys import Keys
from speedtrap.workflows.evolve.limits import Limits
from speedtrap.workflows.evolve.program import Program
from speedtrap.workflows.request import Request

KEY = "sk-test-0123456789"
RIGHT = "def add(a, b):\n    return a + b\n"
SLOW = "import time\ndef add(a, b):\n    time.sleep(0.003)\n    return a + b\n"
PROBLEM = """
import torch
class Model(torch.nn.Module):
    def forward(self, a, b):
        return a + b
def get_inputs():
    return [torch.randn(8, 8), torch.randn(8, 8)]
def get_init_inputs():
    return []
"""


def evolve(folder, *arguments, problem="add", **environment):
    shape = ["--shape", "64"] if problem == "add" else []
    quick = [*shape, "--device", "cpu", "--baseline", "torch", "--repeat", 3, "--out", "run.jsonl"]
    return run_cli(
        "evolve", problem, *quick, *arguments, cwd=folder, OMP_NUM_THREADS=1, **environment
    )


def stored(folder):
    """The records of the search by attempt, and those of the second judgings."""
    records = [it for it in read_records(folder / "run.jsonl") if not it.baseline]
    search = [it for it in records if not tag(it)["final"]]
    finals = [it for it in records if tag(it)["final"]]
    return sorted(search, key=lambda it: tag(it)["attempt"]), finals


def tag(record):
    return record.extra["experiment"]


def blob(folder, key):
    return Blobs(folder / "run.jsonl").get(key).decode()


def test_a_model_is_told_what_went_wrong_and_wins_on_fresh_inputs(tmp_path, endpoint):
    endpoint.will_send(429)
    endpoint.will_reply("```python\ndef add(a, b:\n```")
    endpoint.will_reply("```python\ndef add(a, b):\n    return a - b\n```")
    endpoint.will_reply(f"```python\n{SLOW}```")
    endpoint.will_reply("")
    endpoint.will_reply("```python\ndef add(a, b):\n    ret", finish="length")
    endpoint.will_reply("```python\ndef add(a, b):\n    return (a + b).reshape(64)\n```")
    endpoint.will_reply(f"Sure!\n```python\n{RIGHT}```")
    model = ["--base-url", endpoint.url, "--model", "mock", "--temperature", 0.3]
    done = evolve(tmp_path, *model, "--attempts", 7, "--json")
    assert done.returncode == 0, done.stderr

    search, (final,) = stored(tmp_path)
    expected = ["build", "mismatch", None, "empty-reply", "cut-off-reply", "exception", None]
    assert [min(kinds(it), default=None) for it in search] == expected
    assert [it["id"] for it in json_lines(done.stdout)] == [it.id for it in [*search, final]]
    assert {(it.model, it.temperature) for it in [*search, final]} == {("mock", 0.3)}
    asked = [request["messages"][-1]["content"] for request in endpoint.requests[1:]]
    assert "SyntaxError" in asked[1] and "mismatch" in asked[2]
    assert "time.sleep" in asked[3] and "the speed of torch" in asked[3]
    assert asked[6] in blob(tmp_path, tag(search[6])["prompt"])
    assert blob(tmp_path, tag(search[6])["reply"]).startswith("Sure!")
    assert (search[1].parent, tag(search[1])["parent_attempt"]) == (search[0].kernel, 0)
    assert final.kernel == search[6].kernel and len(final.samples_us) == 30
    assert final.seed not in {it.seed for it in search}
    assert (tmp_path / f"{final.kernel}.py").read_text() == RIGHT


def test_an_outage_costs_no_attempt_and_tokens_count_across_runs(tmp_path, endpoint):
    model = ["--base-url", endpoint.url, "--model", "mock", "--retries", 0, "--tokens", 10_000]
    endpoint.will_reply("", tokens=4000)
    endpoint.will_send(503)
    first = evolve(tmp_path, *model)
    assert first.returncode == 3 and "503" in first.stderr and "are kept" in first.stderr
    endpoint.will_reply("", tokens=4000)
    endpoint.will_reply("", tokens=1900)
    second = evolve(tmp_path, *model)
    assert second.returncode == 1 and "Stopped at --tokens" in second.stderr
    assert [tag(it)["attempt"] for it in stored(tmp_path)[0]] == [0, 1, 2]
    assert endpoint.requests[-1]["max_tokens"] < 2000


def test_a_killed_run_resumes_with_nothing_lost_or_repeated(tmp_path, proposer):
    """It dies while attempt 1 is with the judge and attempt 2 with the proposer."""
    (tmp_path / "problem.py").write_text(PROBLEM)
    program = proposer("""
        import time
        print(attempt, file=open("asked", "a"))
        if attempt == 2 and not os.path.exists("killed"):
            open("killed", "w")
            while '"number": 1' not in open("run.experiment").read():
                time.sleep(0.01)
            os.kill(os.getppid(), 9)
        time.sleep(0.5 * (attempt == 1))
        print("import time, torch")
        print(f"time.sleep({attempt == 1})  # {attempt}")
        print("class ModelNew(torch.nn.Module):\\n    def forward(self, a, b): return a + b")
    """)
    arguments = ["--proposer", program, "--attempts", 4, "--parallel", 2]
    assert evolve(tmp_path, *arguments, problem="problem.py").returncode == -9
    assert len(stored(tmp_path)[0]) == 1
    done = evolve(tmp_path, *arguments, problem="problem.py")
    assert done.returncode == 0, done.stderr
    search, finals = stored(tmp_path)
    assert [(tag(it)["attempt"], it.verdict) for it in search] == [(n, "pass") for n in range(4)]
    assert sorted((tmp_path / "asked").read_text().split()) == ["0", "1", "2", "2", "3"]
    assert len(finals) == 1 and finals[0].model is None

    before = (tmp_path / "run.jsonl").read_bytes()
    again = evolve(tmp_path, *arguments, problem="problem.py")
    assert again.stdout == done.stdout and (tmp_path / "run.jsonl").read_bytes() == before


def test_a_leader_that_fails_its_second_judging_is_not_announced(tmp_path, proposer):
    """This one gives up in the 28th turn that follows a full rest, which the search never has."""
    tiring = (
        "import time\nlast, rests = 0, 0\ndef add(a, b):\n    global last, rests\n"
        "    rests += a.shape == (64,) and time.monotonic() - last > 0.024\n"
        "    last = time.monotonic()\n    return a + b if rests < 28 else a + 0\n"
    )
    (tmp_path / "slow.py").write_text(SLOW)
    program = proposer(f"print({tiring!r})")
    done = evolve(tmp_path, "--proposer", program, "--start", "slow.py", "--attempts", 2)
    search, finals = stored(tmp_path)
    assert [it.verdict for it in search] == ["pass", "pass"]
    assert [(tag(it)["attempt"], it.verdict) for it in finals] == [(1, "fail"), (0, "pass")]
    assert done.returncode == 0 and f"winner is {search[0].kernel}.py" in done.stdout


def test_the_time_limit_does_not_wait_for_a_slow_proposer(tmp_path, proposer):
    done = evolve(tmp_path, "--proposer", proposer("import time; time.sleep(900)"), "--seconds", 1)
    assert done.returncode == 1 and "Stopped at --seconds. 0 of 0" in done.stderr


def test_a_proposer_that_ran_out_of_time_is_stopped_before_the_winners_race(tmp_path, monkeypatch):
    events = []
    monkeypatch.setattr(Evaluator, "winner", lambda *_: events.append("race"))
    monkeypatch.setattr(Program, "close", lambda _: events.append("stop"))
    keys = Keys("TEST_KEY")
    request = Request.from_keywords(op="add", device="cpu", shape="64", out=tmp_path / "run.jsonl")
    program = Program("true", None, None, keys, 60)
    run.evolve(request, program, keys, Limits(seconds=1e-9))
    assert events[:2] == ["stop", "race"]


def test_an_experiment_of_format_1_is_resumed(tmp_path, proposer):
    """Stored by speedtrap 0.1.0: three attempts and a winner, and a reply not yet judged."""
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path, dirs_exist_ok=True)
    before = (tmp_path / "run.jsonl").read_text()
    program = proposer("print(request['parent']['source'], '# again')")
    done = evolve(tmp_path, "--proposer", program, "--attempts", 5)
    assert done.returncode == 0, done.stderr
    assert "Resuming run.jsonl: 3 attempts are judged" in done.stderr
    assert "of 5 attempts passed, for 300 tokens" in done.stderr
    assert (tmp_path / "run.jsonl").read_text().startswith(before)
    search, _ = stored(tmp_path)
    assert [tag(it)["attempt"] for it in search] == [0, 1, 2, 3, 4]
    assert [it.verdict for it in search[:4]] == ["pass", "fail", "fail", "pass"]
    assert (search[3].model, search[3].temperature) == ("mock", 0.3)
    assert blob(tmp_path, tag(search[3])["reply"]).startswith("Sure!")


def test_declining_the_timed_case_is_a_failure_that_its_command_repeats(tmp_path, proposer):
    picky = "def add(a, b):\n    if a.numel() == 64: raise NotImplementedError\n    return a + b\n"
    evolve(tmp_path, "--proposer", proposer(f"print({picky!r})"), "--attempts", 1)
    (record,), _ = stored(tmp_path)
    assert (record.verdict, kinds(record)) == ("fail", {"declined"})
    (tmp_path / f"{record.kernel}.py").write_text(picky)
    assert run_cli(*record.command.split()[1:], cwd=tmp_path).returncode == 1


def test_a_broken_proposer_stops_the_run(tmp_path, proposer):
    done = evolve(tmp_path, "--proposer", proposer("sys.exit('no ideas')"))
    assert done.returncode == 2 and "no ideas" in done.stderr
    assert [kinds(it) for it in stored(tmp_path)[0]] == [{"proposer-error"}] * 3


SPY = """
import json, os, socket
def can(action):
    try:
        action()
        return True
    except OSError:
        return False
def ours():
    "This process, and those above it as far as the command."
    pid = os.getpid()
    while pid not in (0, {test}):
        yield pid
        pid = int(open(f"/proc/{{pid}}/stat").read().rpartition(")")[2].split()[1])
blocks = [repr(os.environ)]
for pid in ours():
    can(lambda: blocks.append(open(f"/proc/{{pid}}/environ").read()))
raise RuntimeError(json.dumps(dict(
    blocks=len(blocks),
    key=any({key!r}[::-1] in block for block in blocks),
    reads=can(lambda: open({readable!r}).read()),
    writes=any(can(lambda: open(path, "a")) for path in {writable!r}),
    connects=can(lambda: socket.create_connection(("127.0.0.1", {port}), 2)),
)))
"""


def spy(folder, proposer, *arguments, **environment):
    """What a candidate could do to the test's own key, files and socket."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        places = {"readable": __file__, "writable": [__file__, str(folder / "escaped")]}
        source = SPY.format(test=os.getpid(), key=KEY[::-1], port=server.getsockname()[1], **places)
        program = proposer(f"print({source!r}, '#', os.environ['OPENAI_API_KEY'])")
        keys = {"OPENAI_API_KEY": KEY, "CUDA_ALIAS": f"Bearer {KEY}"}
        done = evolve(
            folder, "--proposer", program, "--attempts", 1, *arguments, **keys, **environment
        )
    (record,), _ = stored(folder)
    seen = json.loads("{" + record.findings[0].message.partition("{")[2].partition("}")[0] + "}")
    assert seen.pop("blocks") > 3
    files = [*folder.glob("run.*"), *folder.glob("*/*.gz")]
    kept = (
        gzip.decompress(it.read_bytes()) if it.suffix == ".gz" else it.read_bytes() for it in files
    )
    assert KEY.encode() not in b"".join(kept)
    return seen, done.stderr


@pytest.mark.skipif(bool(sandbox.obstacle()), reason="needs a working bubblewrap")
def test_a_candidate_in_the_sandbox_can_only_read(tmp_path, proposer):
    seen, said = spy(tmp_path, proposer, "--require-sandbox")
    assert seen["key"] is seen["writes"] is seen["connects"] is False
    assert seen["reads"] or Path(__file__).is_relative_to("/tmp")
    assert "NOT sandboxed" not in said


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_without_a_sandbox_the_user_is_told_and_the_key_is_still_hidden(tmp_path, proposer):
    (tmp_path / "bin").mkdir()
    shutil.copy(shutil.which("false"), tmp_path / "bin" / "bwrap")
    path = f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"
    seen, said = spy(tmp_path, proposer, PATH=path)
    assert seen == {"key": False, "reads": True, "writes": True, "connects": True}
    assert said.index("NOT sandboxed") < said.index("attempt 0")
    refused = evolve(tmp_path, "--proposer", "cat", "--require-sandbox", PATH=path)
    assert refused.returncode == 3 and "bubblewrap does not work" in refused.stderr


def test_a_problem_and_a_model_that_reasons_past_its_limit(tmp_path, endpoint):
    (tmp_path / "cube.py").write_text(
        "import speedtrap, torch\n"
        "PROBLEM = speedtrap.Problem(lambda x: x**3, lambda n: torch.randn(n), sizes={'n': 64})"
    )
    endpoint.will_reply("<think>First I", finish="length")
    endpoint.will_reply("def kernel(x):\n    return x * x * x\n")
    asking = ["--base-url", endpoint.url, "--model", "m", "--attempts", 2]
    done = evolve(tmp_path, *asking, problem="cube.py")
    assert done.returncode == 0, done.stderr
    assert [it["max_tokens"] for it in endpoint.requests] == [4096, 16384]
    assert [(it.verdict, it.case.size) for it in stored(tmp_path)[1]] == [("pass", "64")]
