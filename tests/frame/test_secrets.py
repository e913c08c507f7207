"""No secret of the environment, and no text of any length, is stored or shown."""

import gzip
import json
import os

import pytest
from support import run_cli

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.core.redaction import LONGEST_TEXT, excerpt, redact

TOKEN = "made-up-Zq81xW0pLm55TTv3"
CASE = {"shape": "8", "dtype": "fp32", "device": "cpu", "only": True}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HF_TOKEN", f"{TOKEN}\n"),
        ("aws_secret_access_key", TOKEN),
        ("PGPASSWORD", f"{TOKEN}'\"\\é"),
        ("GITHUB_PAT", TOKEN),
        ("DEPLOY_KEY", f"-----BEGIN-----\n{TOKEN}\n-----END-----"),
        ("PIP_INDEX_URL", f"https://me:{TOKEN}@index.invalid/simple"),
        ("HEADERS", f"Authorization: Bearer {TOKEN}"),
        ("MINE", f"sk-{TOKEN}"),
    ],
    ids=range(8),
)
def test_a_secret_is_known_by_its_name_or_its_form(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    for text in (value, repr(os.environ), json.dumps(value), value.encode(), {"a": [value]}):
        assert TOKEN not in str(redact(text))


def test_ordinary_values_stay(monkeypatch, tmp_path):
    values = {"TOKENIZERS_PARALLELISM": "disabled", "API_KEY": "EMPTY", "KEY_FILE": str(tmp_path)}
    for name, value in values.items():
        monkeypatch.setenv(name, value)
    assert redact(values) == values


def test_a_cut_keeps_both_ends_and_leaves_no_half_of_a_secret(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    cut = excerpt(f"first {TOKEN * 100_000} last")
    assert len(cut) <= LONGEST_TEXT and excerpt(cut) == cut
    assert cut.startswith("first") and cut.endswith("last") and not set("ZW") & set(cut)


@pytest.mark.parametrize(
    "ending",
    [
        "raise RuntimeError(token * 1_000_000)",
        "raise NotImplementedError(token * 200_000)",
        "print(token * 999, flush=True); os._exit(1)",
    ],
    ids=["raises", "declines", "prints"],
)
def test_what_a_kernel_says_is_redacted_and_short(monkeypatch, kernel_file, ending):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    source = f"import os\ndef matmul(a, b):\n    token = os.environ['MY_TOKEN']\n    {ending}"
    said = str(speedtrap.check(kernel_file(source), **CASE).to_json())
    assert "[redacted]" in said and "TTv3" not in said and "Zq81" not in said
    assert len(said) < 5 * LONGEST_TEXT


def test_what_a_problem_raises_is_too(monkeypatch, kernel_file):
    monkeypatch.setenv("MY_TOKEN", TOKEN)
    problem = kernel_file("""
        import os
        class Model(torch.nn.Module): pass
        def get_init_inputs(): return []
        def get_inputs(): raise OSError(os.environ["MY_TOKEN"] * 200_000)
    """)
    with pytest.raises(UsageError, match=r"\[redacted\]") as caught:
        speedtrap.check("torch", problem=problem, device="cpu")
    assert TOKEN not in str(caught.value) and len(str(caught.value)) < 2 * LONGEST_TEXT


def test_no_output_record_blob_or_page_holds_one(kernel_file, tmp_path):
    kernel = kernel_file(f"def matmul(a, b):\n    print('{TOKEN}')\n    raise KeyError('{TOKEN}')")
    race = ["--kernel", kernel, "--shape", 8, "--device", "cpu", "--baseline", "none"]
    out = tmp_path / "out"
    done = run_cli("bench", *race, "--out", out / "run.jsonl", SERVICE_TOKEN=TOKEN)
    assert done.returncode == 1 and "KeyError: '[redacted]'" in done.stdout
    assert run_cli("board", out, "--out", out / "site").returncode == 0
    files = {it: it.read_bytes() for it in out.rglob("*") if it.is_file()}
    contents = [gzip.decompress(it) if path.suffix == ".gz" else it for path, it in files.items()]
    assert TOKEN not in done.stdout + done.stderr + str(contents)
