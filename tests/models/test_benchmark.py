import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
pytestmark = pytest.mark.perf


def records_of(script, *arguments):
    command = [sys.executable, BENCHMARKS / "models" / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_each_kind_of_scene_races_and_agrees_with_eager():
    scenes = ["experts-prefill", "llama-decode", "llama-training-without-logits"]
    records = records_of("race.py", *scenes, "--tiny", "--rounds=2", "--way=eager")
    assert sorted(it["name"] for it in records) == scenes
    for ours in (it["ways"]["accelerate"] for it in records):
        assert len(ours["samples_us"]) == 2 and [*ours["speedup"]] == ["eager"]
        assert ours["relative_difference"] < 0.05


def test_fidelity_is_measured_for_a_folder(tmp_path):
    import tokenizers
    import transformers

    words = [f"w{it}" for it in range(40)]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "w0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(tmp_path)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=40, num_hidden_layers=2, **sizes)
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(tmp_path)
    (text := tmp_path / "text.txt").write_text(" ".join(words[10:30] * 5))
    options = ["--layers=1", "--cut-vocabulary", "--steps=20", "--tokens=16"]
    (record,) = records_of("fidelity.py", tmp_path, "--text", text, *options)
    assert (record["layers"], record["vocabulary"]) == (1, 20) and "rope" in record["ops"]
    for name, error in record["errors"]["accelerate"].items():
        assert 0 < error < 1.5 * record["errors"]["eager"][name]
    losses = record["losses"]
    assert losses["accelerate"][-1] < losses["accelerate"][0]
    assert losses["accelerate"] == pytest.approx(losses["float32"], abs=0.01)
