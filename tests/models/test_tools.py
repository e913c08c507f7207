"""What users do with a model still works after `accelerate`."""

import copy
import io
import subprocess
import sys

import pytest
import torch
from library.samples import OpsSeen, assert_near
from models.families import assert_same_step, make, pair, step, tokens
from safetensors.torch import load_file, save_model
from torch import distributed

import speedtrap


@torch.no_grad()
def is_joined(model):
    with OpsSeen() as seen:
        model(tokens(1, 3))
    return "swiglu" in seen.ours


def test_no_weight_is_held_twice_and_none_looks_tied(tmp_path):
    from accelerate.utils.other import clean_state_dict_for_safetensors

    original, ours = pair("qwen2")
    state = ours.state_dict()
    assert is_joined(ours)
    assert all(x.untyped_storage().nbytes() == x.nbytes for x in state.values())
    assert clean_state_dict_for_safetensors(dict(state)).keys() == state.keys()
    save_model(ours, tmp_path / "flat.safetensors")
    ours.save_pretrained(tmp_path)
    reloaded = type(original).from_pretrained(tmp_path)
    assert reloaded.config.architectures == ["Qwen2ForCausalLM"]
    assert reloaded.config._attn_implementation == "sdpa"
    for loaded in (load_file(tmp_path / "flat.safetensors"), reloaded.state_dict()):
        torch.testing.assert_close(loaded, original.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("assign", [False, True])
def test_loading_other_weights(assign):
    original, ours = pair("qwen2")
    other = {name: x + 0.1 for name, x in original.state_dict().items()}
    original.load_state_dict(other)
    ours.load_state_dict(other, assign=assign)
    assert_same_step(ours, original)
    assert is_joined(ours) != assign


def test_weights_stay_joined_through_conversions_and_copies():
    original, ours = pair("llama")
    torch.save(ours, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for twin in (copy.deepcopy(ours), speedtrap.accelerate(loaded), ours.double().float()):
        assert is_joined(twin)
        assert_same_step(twin, original)
    assert all(x.is_shared() for x in ours.share_memory().parameters())
    assert_same_step(ours, original)


def test_a_pickled_model_loads_in_a_new_process(tmp_path):
    original, ours = pair("mixtral", keep_logits=False)
    torch.save(ours, tmp_path / "model.pt")
    script = "import sys, torch; ids = torch.tensor([[1, 2, 3]])\n"
    script += "print(torch.load(sys.argv[1], weights_only=False)(ids, labels=ids).loss.item())"
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model.pt"], capture_output=True
    )
    ids = torch.tensor([[1, 2, 3]])
    assert not done.returncode, done.stderr.decode()
    assert float(done.stdout) == pytest.approx(original(ids, labels=ids).loss.item(), rel=1e-5)


def test_weights_that_another_tensor_shares_are_not_moved():
    model, reports = make("llama"), []
    state = model.state_dict()
    speedtrap.accelerate(model, report=reports.append)
    assert "shares their memory" in reports[0].left["model.layers.0.mlp"]
    assert all(x.data_ptr() == state[name].data_ptr() for name, x in model.named_parameters())
    del state
    assert is_joined(speedtrap.accelerate(model))


def test_an_optimiser_from_before_trains_it_as_before():
    original, ours = make("llama"), make("llama")
    optimisers = [torch.optim.SGD(it.parameters(), 0.05, momentum=0.9) for it in (ours, original)]
    speedtrap.accelerate(ours)
    for _ in range(5):
        losses = [step(it, tokens(2, 9))[0] for it in (ours, original)]
        for it in optimisers:
            it.step()
    assert_near(*losses)
    assert is_joined(ours)


def test_a_weight_that_changes_before_the_backward_pass_is_noticed():
    _, ours = pair("llama")
    loss = ours(tokens(1, 3), labels=tokens(1, 3)).loss
    with torch.no_grad():
        ours.model.layers[0].mlp.up_proj.weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("family", ["llama", "bert"])
def test_a_hook_on_any_module_sees_what_it_saw(family):
    original, ours = pair(family)
    for (name, theirs), mine in zip(original.named_modules(), ours.modules(), strict=True):
        if ".1." in name and not [*theirs.children()]:
            seen = [[], []]
            for model, module, outputs in zip((ours, original), (mine, theirs), seen, strict=True):
                with module.register_forward_hook(
                    lambda *it, outputs=outputs: outputs.append(it[2])
                ):
                    model(tokens(1, 3))
            assert_near(*seen)


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(reentrant):
    original, ours = pair("llama", keep_logits=False)
    ours.train().gradient_checkpointing_enable({"use_reentrant": reentrant})
    calls = []
    ours.model.layers[0].mlp.register_forward_pre_hook(lambda *_: calls.append(1))
    assert_same_step(ours, original)
    assert len(calls) == 2


@pytest.mark.parametrize("lora_first", [False, True])
def test_lora(lora_first):
    peft = pytest.importorskip("peft")

    def adapted(model):
        torch.manual_seed(0)
        modules = ["q_proj", "v_proj", "up_proj"]
        return peft.get_peft_model(
            model, peft.LoraConfig(target_modules=modules, init_lora_weights=False)
        )

    original = adapted(make("llama"))
    accelerate = lambda it: speedtrap.accelerate(it, keep_logits=False)  # noqa: E731
    ours = accelerate(adapted(make("llama"))) if lora_first else adapted(accelerate(make("llama")))
    assert_same_step(ours, original)
    assert_near(ours.merge_and_unload()(tokens(2, 9)).logits, original(tokens(2, 9)).logits)


@pytest.fixture
def mesh(tmp_path):
    store = distributed.FileStore(str(tmp_path / "store"), 1)
    distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    yield distributed.init_device_mesh("cpu", (1,))
    distributed.destroy_process_group()


def test_ddp(mesh):
    original, ours = pair("qwen2", keep_logits=False)
    wrapped = torch.nn.parallel.DistributedDataParallel(ours)
    for _ in range(2):  # A gradient that DDP never saw is an error only in the next step.
        assert_same_step(wrapped, original)


@pytest.mark.parametrize("shard_first", [False, True])
def test_fsdp(mesh, shard_first):
    from torch.distributed.fsdp import fully_shard

    original, ours = make("qwen2"), make("qwen2")
    if not shard_first:
        speedtrap.accelerate(ours, keep_logits=False)
    for module in (*ours.model.layers, ours):
        assert type(module).__name__ in (*ours._no_split_modules, "Qwen2ForCausalLM")
        fully_shard(module, mesh=mesh)
    if shard_first:
        speedtrap.accelerate(ours, keep_logits=False)
    loss, gradients = step(ours, tokens(2, 9))
    assert_near((loss, gradients.full_tensor()), step(original, tokens(2, 9)))
