"""The tutorial shows what the published records hold, and nothing else."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from speedtrap.ops.matmul.ladder.kernels import KERNELS as LADDER
from speedtrap.ops.matmul.ladder.kernels import V0_SCHEDULE
from speedtrap.ops.matmul.lanes.kernels import KERNELS as LANES
from speedtrap.records.store import read_records

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "results/published"
FILES = [*PUBLISHED.glob("ladder*"), *PUBLISHED.glob("lanes*")]


def generate(root, *options):
    command = [sys.executable, ROOT / "docs/tools/generate.py", "--root", root, *options]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(ROOT / "docs/tutorial", tmp_path / "docs/tutorial")
    (tmp_path / "results/published").mkdir(parents=True)
    for file in [*FILES, PUBLISHED / "attention-ladder.jsonl"]:
        shutil.copy(file, tmp_path / "results/published")
    return tmp_path


def test_pages_and_plots_agree_with_the_records():
    done = generate(ROOT, "--check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_figure_edited_by_hand_is_caught_and_put_right(copy):
    page = copy / "docs/tutorial/v3.md"
    honest = page.read_text()
    page.write_text(re.sub(r"\*\*[\d.]+× cuBLAS", "**9.99× cuBLAS", honest))
    done = generate(copy, "--check")
    assert (done.returncode, done.stdout.split()[0]) == (1, "docs/tutorial/v3.md")
    generate(copy)
    assert page.read_text() == honest


def test_a_new_card_is_added_beside_the_first(copy):
    file = copy / "results/published/ladder.jsonl"
    records = [json.loads(line) for line in file.read_text().splitlines()]
    other = {"run": "other", "machine": records[0]["machine"] | {"card": "Other"}}
    with file.open("a") as out:
        for record in records:
            print(json.dumps(record | other), file=out)
    assert generate(copy).stdout.split() == ["docs/tutorial/measuring.md"]
    assert "| Other |" in (copy / "docs/tutorial/measuring.md").read_text()


def test_with_no_records_no_figure_is_shown(copy):
    shutil.rmtree(copy / "results")
    assert generate(copy).returncode == 0
    assert not list(copy.glob("docs/tutorial/images/*-speed.svg"))
    for page in copy.glob("docs/tutorial/*.md"):
        assert not re.search(r"TFLOPS|× cuBLAS|µs", page.read_text()), page.name


def test_every_lane_and_rung_has_a_passing_record():
    records = [it for file in FILES if file.suffix == ".jsonl" for it in read_records(file)]
    names = {it.name for it in LADDER + LANES} | {"tokenizer_kernel"}
    assert names <= {it.kernel for it in records if it.verdict == "pass" and it.time_us}


def test_rung_0_runs_the_schedule_that_won_the_sweep():
    swept = [it for it in read_records(PUBLISHED / "ladder-v0-sweep.jsonl") if not it.baseline]
    assert max(swept, key=lambda it: it.tflops).kernel == "v0_{}x{}x{}_{}x{}".format(*V0_SCHEDULE)
