"""`accelerate` on GPT-2 and SmolLM2-135M: their published weights, and random ones on a GPU."""

from collections import Counter

import pytest
import torch

import speedtrap

transformers = pytest.importorskip("transformers")

PUBLISHED = {
    "openai-community/gpt2": {"linear": 49, "layer_norm": 25},
    "HuggingFaceTB/SmolLM2-135M": {"linear": 211, "rms_norm": 61},
}


@pytest.mark.parametrize("name", PUBLISHED)
@pytest.mark.long(50)  # With no network, the hub's client retries for that long.
def test_published_weights_give_the_same_text(name, device):
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        model = transformers.AutoModelForCausalLM.from_pretrained(name).to(device, torch.float32)
    except OSError as error:
        pytest.skip(f"cannot get {name}: {str(error).splitlines()[0]}")
    prompt = tokenizer("The fastest way to multiply two matrices is", return_tensors="pt").to(
        device
    )

    @torch.no_grad()
    def run():
        tokens = model.generate(**prompt, max_new_tokens=6, do_sample=False, pad_token_id=0)
        return model(**prompt).logits, tokens.tolist()

    state, (logits, tokens), reports = model.state_dict(keep_vars=True), run(), []
    speedtrap.accelerate(model, report=reports.append)
    assert Counter(reports[0].replaced.values()) == PUBLISHED[name]
    after = model.state_dict(keep_vars=True)
    assert [(key, id(x)) for key, x in after.items()] == [(key, id(x)) for key, x in state.items()]
    our_logits, our_tokens = run()
    assert our_tokens == tokens
    torch.testing.assert_close(our_logits, logits, atol=2e-3, rtol=1e-4)


CONFIGS = {
    "gpt2": {"n_layer": 2},
    "llama": {
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_hidden_layers": 2,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
        "vocab_size": 49152,
    },
}


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("autocast", [False, True], ids=["bf16", "autocast"])
def test_a_training_step_errs_no_more_than_pytorch(kind, autocast):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    ids = torch.randint(config.vocab_size, (2, 65), device="cuda")

    def step(narrow):
        with torch.autocast("cuda", torch.bfloat16, enabled=narrow and autocast):
            out = model(ids, labels=ids)
        slopes = torch.autograd.grad(out.loss, [*model.parameters()])
        return out.logits.detach().float(), torch.cat([x.flatten().float() for x in slopes])

    exact = step(False)
    model.to(torch.float32 if autocast else torch.bfloat16)
    theirs = step(True)
    speedtrap.accelerate(model)
    for ours, peer, truth in zip(step(True), theirs, exact, strict=True):
        assert (ours - truth).norm() <= 1.5 * (peer - truth).norm()
