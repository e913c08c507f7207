"""Against a real model behind `transformers serve`. It is too small to write a good kernel."""

import os
import socket
import subprocess
import sys
import time
import urllib.request

import pytest
from support import run_cli

from speedtrap.records.blobs import Blobs
from speedtrap.records.lines import read_lines
from speedtrap.records.store import read_records

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def server(tmp_path):
    for package in ("openai", "transformers", "uvicorn", "fastapi"):
        pytest.importorskip(package)
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns=["*/*"]
        )
    except Exception as error:
        pytest.skip(f"cannot download {MODEL}: {error}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    process = subprocess.Popen(command, stdout=log.open("w"), stderr=subprocess.STDOUT, env=offline)
    try:
        while True:
            assert process.poll() is None, log.read_text()
            try:
                urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
                break
            except OSError:
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/v1", folder
    finally:
        process.kill()
        process.wait()


def test_a_real_model_gets_a_record_for_each_reply(tmp_path, server):
    (url, model), out = server, tmp_path / "run.jsonl"
    limits = ["--attempts", 2, "--reply-tokens", 12, "--shape", "64", "--device", "cpu"]
    done = run_cli("evolve", "add", "--base-url", url, "--model", model, *limits, "--out", out)
    assert done.returncode == 1 and "no winner" in done.stdout, done.stderr
    records = list(read_records(out))
    assert [(it.verdict, it.model, it.temperature) for it in records] == [("fail", model, 1.0)] * 2
    assert all(Blobs(out).get(it.extra["experiment"]["reply"]).strip() for it in records)
    journal = [line for _, line in read_lines(tmp_path / "run.experiment") if "attempt" in line]
    assert [line["attempt"]["tokens"] > 100 for line in journal] == [True, True]
