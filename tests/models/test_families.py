"""An accelerated model of transformers computes what it did, on our ops."""

import copy

import pytest
import torch
from library.samples import OpsSeen, assert_near
from models.families import CONFIGS, DECODERS, assert_same_step, make, pair, step, tokens

import speedtrap

LLAMA = {"linear", "attention", "rope", "rms_norm", "add_rms_norm", "swiglu"}
GEMMA = {"linear", "attention", "rope", "gemma_rms_norm", "add_gemma_rms_norm", "swiglu_gate"}
EXPERTS = {
    "grouped_matmul",
    "grouped_matmul_dispatch",
    "grouped_matmul_combine",
    "grouped_matmul_fused",
}
OPS = {
    **dict.fromkeys(["llama", "mistral", "qwen2", "qwen3"], LLAMA),
    **dict.fromkeys(["gemma2", "gemma3_text"], GEMMA),
    **dict.fromkeys(["qwen3_moe", "mixtral"], LLAMA - {"swiglu"} | EXPERTS),
    "gpt2": {"linear", "attention", "layer_norm"},
    "bert": {"linear", "attention", "layer_norm", "add_layer_norm"},
}
PADDING = {
    "left": [[0, 0, 0, 1, 1, 1, 1, 1, 1], [1] * 9],
    "right": [[1, 1, 1, 1, 1, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1, 1, 1, 0]],
    "both": [[0, 0, 1, 1, 1, 1, 0, 0, 0], [1] * 9],
    "holes": [[1, 1, 0, 0, 1, 1, 1, 1, 1], [1] * 9],
}


def uses_pytorchs_attention(seen):
    is_eager = "aten::_softmax" in seen.names and "aten::topk" not in seen.names  # Not a router's.
    return is_eager or any("scaled_dot_product" in it for it in seen.names)


@pytest.mark.parametrize("family", CONFIGS)
def test_logits_and_gradients(family):
    original, ours = pair(family, report=(reports := []).append)
    assert reports[0].left == {}
    with torch.no_grad(), OpsSeen() as seen:
        logits = ours(tokens(2, 9)).logits
    assert seen.ours == OPS[family] and not uses_pytorchs_attention(seen)
    assert_near(logits, original(tokens(2, 9)).logits)
    assert_same_step(ours, original)


@pytest.mark.parametrize("family", ["llama", "mistral", "gemma2", "bert"])
@pytest.mark.parametrize("padding", PADDING)
def test_padded_batches(family, padding):
    """At the padding too, which a loss may count."""
    (original, ours), mask = pair(family), torch.tensor(PADDING[padding])
    with OpsSeen() as seen:
        logits = ours(tokens(2, 9), attention_mask=mask).logits
    assert_near(logits, original(tokens(2, 9), attention_mask=mask).logits)
    falls_back = (
        family == "gemma2" or padding == "holes" or (family == "mistral" and padding != "left")
    )
    assert uses_pytorchs_attention(seen) == falls_back
    if padding == "right":
        assert_same_step(ours, original, attention_mask=mask)


@pytest.mark.parametrize("family", DECODERS)
@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("is_padded", [False, True])
def test_generate(family, cache, is_padded):
    mask = torch.tensor([[1] * 3, [not is_padded, 1, 1]])
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    options |= {"attention_mask": mask, "cache_implementation": cache, "disable_compile": True}
    original, ours = pair(family)
    with OpsSeen() as seen:
        logits = ours.generate(tokens(2, 3), **options).logits
    assert_near(logits, original.generate(tokens(2, 3), **options).logits)
    assert uses_pytorchs_attention(seen) == (family == "gemma2" and is_padded)  # In its prompt.


def test_a_second_chunk_of_a_prompt_and_packed_sequences():
    def chunked(model):
        cache = model(tokens(2, 5), use_cache=True).past_key_values
        return model(tokens(2, 3), past_key_values=cache).logits

    def packed(model):
        positions = torch.tensor([[0, 1, 2, 0, 1, 2, 3]])
        return model(tokens(1, 7), position_ids=positions, use_cache=False).logits

    for family in ("llama", "mistral"):
        original, ours = pair(family)
        assert_near([chunked(ours), packed(ours)], [chunked(original), packed(original)])


def test_a_mask_that_is_written_to_is_obeyed():
    from transformers.masking_utils import create_causal_mask

    original, ours = pair("llama")
    padding = torch.tensor(PADDING["left"])
    mask = create_causal_mask(ours.config, torch.ones(2, 9, 1), padding, None)
    mask[..., 5] = False
    assert_near(*(it(tokens(2, 9), attention_mask=mask).logits for it in (ours, original)))


def test_dropout_and_attention_weights_stay_with_transformers():
    outputs = []
    for model in pair("bert"):
        torch.manual_seed(0)
        outputs.append(model.train()(tokens(2, 9)).logits)
    assert_near(*outputs)
    assert_near(*(it(tokens(2, 9), output_attentions=True).attentions for it in pair("gemma2")))
    assert_near(
        *(it(tokens(2, 9), output_hidden_states=True).hidden_states for it in pair("qwen3"))
    )


@pytest.mark.parametrize("family", ["llama", "gemma2", "gemma3_text", "gpt2", "qwen3_moe"])
def test_without_logits(family):
    original, ours = pair(family, keep_logits=False)
    assert_same_step(ours, original)
    assert_same_step(ours, original, num_items_in_batch=torch.tensor(7))
    ids = tokens(2, 9)
    assert (ours(ids, labels=ids).logits is None) == (family != "gemma2")  # It caps its logits.
    assert_near(ours(ids).logits, original(ids).logits)
    assert speedtrap.accelerate(ours)(ids, labels=ids).logits is not None


def test_a_loss_of_the_users_own_is_kept():
    model, reports = make("llama"), []
    model.loss_function = lambda logits, **_: logits.sum()
    speedtrap.accelerate(model, keep_logits=False, report=reports.append)
    output = model(tokens(1, 3), labels=tokens(1, 3))
    assert output.loss == output.logits.sum() and "of your own" in reports[0].left[""]


@pytest.mark.parametrize("family", ["llama", "mixtral", "gemma2"])
def test_a_model_that_shares_its_config_is_untouched(family):
    original = make(family)
    expected = original(tokens(2, 9)).logits
    speedtrap.accelerate(type(original)(original.config))
    with OpsSeen() as seen:
        assert torch.equal(original(tokens(2, 9)).logits, expected)
    assert not seen.ours


@pytest.mark.parametrize("family", ["llama", "gemma3_text", "qwen3_moe", "bert"])
def test_under_autocast_it_errs_no_more_than_pytorch(family):
    original, ours = pair(family, keep_logits=False)
    exact = step(original, tokens(4, 16))[1]
    errors = []
    for model in (ours, original):
        model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
        errors.append((step(model, tokens(4, 16))[1] - exact).norm())
    assert errors[0] <= 1.5 * errors[1]


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3_moe", "bert"])
def test_torch_compile_has_no_graph_break(family):
    (original, ours), ids, targets = pair(family, keep_logits=False), tokens(2, 9), set()

    def noting(graph, inputs):
        targets.update(str(it.target) for it in graph.graph.nodes)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    compiled = torch.compile(ours, fullgraph=True, backend=noting)
    with torch.no_grad():
        assert_near(compiled(ids).logits, original(ids).logits)
    assert {"speedtrap.linear_joined.default", "speedtrap.attention.default"} <= targets
    if family == "llama":
        assert_same_step(compiled, original)


@pytest.mark.hopper
@pytest.mark.parametrize("family", CONFIGS)
def test_in_bf16_on_hopper_it_errs_no_more_than_pytorch(family):
    original, ids = make(family).bfloat16().cuda(), tokens(4, 130).cuda()
    ours = speedtrap.accelerate(copy.deepcopy(original))
    exact = step(copy.deepcopy(original).float(), ids)[1]
    with OpsSeen() as seen:
        errors = [(step(it, ids)[1] - exact).norm() for it in (ours, original)]
    assert errors[0] <= 2 * errors[1] and "attention_backward" in seen.ours


@pytest.mark.hopper
@pytest.mark.parametrize(
    ("family", "changes", "steps"),
    [
        ("llama", {"intermediate_size": 2048}, {"swiglu_keeping", "swiglu_backward"}),
        ("gemma2", {"intermediate_size": 2048}, {"swiglu_keeping", "swiglu_backward"}),
        ("gpt2", {"n_inner": 2048}, {"linear_keeping", "linear_backward"}),
        ("bert", {"intermediate_size": 2048}, {"linear_keeping", "linear_residual"}),
    ],
)
def test_a_wide_mlp_trains_on_the_fused_epilogues(family, changes, steps):
    original, ids = make(family, **changes).bfloat16().cuda(), tokens(16, 256).cuda()
    ours = speedtrap.accelerate(copy.deepcopy(original))
    exact = step(copy.deepcopy(original).float(), ids)[1]
    with OpsSeen() as seen:
        step(ours, ids)
    errors = [(step(it, ids)[1] - exact).norm() for it in (ours, original)]
    assert errors[0] <= 2 * errors[1] and steps <= seen.ours


@pytest.mark.hopper
@torch.no_grad()
def test_a_captured_decode_step_follows_the_static_cache():
    from transformers import StaticCache

    model = speedtrap.accelerate(make("llama").bfloat16().cuda())
    ids = tokens(2, 9).cuda()
    cache, token = StaticCache(model.config, max_cache_len=32), ids[:, 5:6].clone()
    model(ids[:, :5], past_key_values=cache)
    model(token, past_key_values=cache)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        logits = model(token, past_key_values=cache).logits
    for place in (6, 7, 8):
        token.copy_(ids[:, place : place + 1])
        graph.replay()
        assert_near(logits[:, 0], model(ids).logits[:, place], torch.bfloat16)
