import json
import subprocess
import sys
from pathlib import Path

import pytest

RACE = Path(__file__).parents[2] / "benchmarks/models/race.py"


@pytest.mark.perf
def test_each_kind_of_scene_races_and_agrees_with_eager():
    scenes = ["llama-training-without-logits", "llama-decode", "experts-prefill", "bert"]
    options = ["--tiny", "--rounds=2", "--way=eager", "--way=accelerate"]
    done = subprocess.run([sys.executable, RACE, *scenes, *options], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [it["name"] for it in records] == scenes
    for ours in (it["ways"]["accelerate"] for it in records):
        assert len(ours["times_us"]) == 2 and ours["relative_difference"] < 0.05
