"""An outside problem and its solutions run as they would in a fresh interpreter."""

import pytest
import torch
from support import kinds

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.formats.switches import Switches

QUICK = {"baseline": "torch", "repeat": 2, "rest": 0}
CONVOLUTION = """
class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(32, 32, 3)
    def forward(self, x):
        return self.conv(x)
def get_inputs(): return [torch.rand(2, 32, 16, 16)]
"""
PRODUCT = """
class Model(nn.Module):
    def forward(self, a, b): return a @ b
def get_inputs(): return [torch.randn(64, 128), torch.randn(128, 64)]
"""


def lower_on_a_gpu(device):
    return "tf32" if device == "cuda" and torch.cuda.get_device_capability() >= (8, 0) else "fp32"


def test_a_convolution_runs_under_pytorchs_defaults(module_file, device):
    asserting = CONVOLUTION.replace("class Model(", "class ModelNew(").replace(
        "return self.conv", "assert torch.backends.cudnn.allow_tf32; return self.conv"
    )
    solution, problem = module_file("solution", asserting), module_file("problem", CONVOLUTION)
    records = speedtrap.bench(kernel=solution, problem=problem, device=device, **QUICK)
    assert [(it.verdict, it.precision) for it in records] == [("pass", lower_on_a_gpu(device))] * 2


@pytest.mark.parametrize(
    "setting",
    [
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.cuda.matmul.allow_tf32 = True",
    ],
)
def test_a_problems_settings_hold_for_its_solution_and_no_longer(module_file, setting, device):
    solution = module_file(
        "solution",
        """
        class ModelNew(nn.Module):
            def forward(self, a, b):
                assert torch.backends.cuda.matmul.fp32_precision == "tf32"
                return a @ b
        """,
    )
    problem, before = module_file("problem", setting + PRODUCT), Switches.current()
    records = speedtrap.bench(kernel=solution, problem=problem, device=device, **QUICK)
    assert [(it.verdict, it.precision) for it in records] == [("pass", lower_on_a_gpu(device))] * 2
    assert Switches.current() == before


def test_a_problem_may_turn_tf32_off(module_file, device):
    problem = module_file("problem", "torch.backends.cudnn.allow_tf32 = False" + CONVOLUTION)
    result = speedtrap.check(problem, problem=problem, device=device)
    assert (result.verdict, result.precision) == ("pass", "fp32")


@pytest.mark.gpu
def test_a_solution_cannot_lower_the_class_by_itself(module_file):
    eager = "torch.backends.cuda.matmul.allow_tf32 = True" + PRODUCT.replace("Model", "ModelNew")
    result = speedtrap.check(
        module_file("solution", eager), problem=module_file("problem", PRODUCT)
    )
    assert kinds(result) == {"mismatch"}
    assert "--precision tf32" in result.findings[0].details["cause"]


def test_a_solution_sees_its_problems_names(module_file):
    problem = module_file(
        "problem",
        """
        gain = 2
        def squash(x): return x.tanh()
        class Model(nn.Module):
            def forward(self, x): return squash(x) * gain
        def get_inputs(): return [torch.randn(8, 64)]
        """,
    )
    source = "class ModelNew(Model):\n def forward(self, x): return gain * squash(x)\n"
    options = {"problem": problem, "set": "gain=3", "device": "cpu"}
    assert speedtrap.check(module_file("solution", source), **options)
    redefining = module_file("redefining", source + "def squash(x): return x")
    assert kinds(speedtrap.check(redefining, **options)) == {"mismatch"}


def test_a_model_may_come_from_pretrained(module_file, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2, vocab_size=64, n_positions=16)
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path / "model")
    problem = module_file(
        "problem",
        f"""
        from transformers import AutoModelForCausalLM
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.model = AutoModelForCausalLM.from_pretrained({str(tmp_path / "model")!r})
            def forward(self, x): return self.model(x).logits
        def get_inputs(): return [torch.randint(0, 64, (2, 16))]
        """,
    )
    result = speedtrap.check(problem, problem=problem, device="cpu")
    assert result.verdict == "pass", result.findings


def test_a_backward_solution_needs_its_own_task(examples, module_file):
    zeros = module_file("zeros", "def backward(grad, x): return 0 * x")
    with pytest.raises(UsageError, match="add --backward"):
        speedtrap.check(zeros, problem=examples / "robust_kbench/scaled_linear", device="cpu")
