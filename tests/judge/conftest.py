import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def module_file(tmp_path):
    """Writes a Python file that has imported torch, nn and F."""

    def write(name, source):
        path = tmp_path / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        head = "import torch\nfrom torch import nn\nimport torch.nn.functional as F\n"
        path.write_text(head + textwrap.dedent(source))
        return path

    return write


@pytest.fixture
def stateless(module_file):
    """Writes a KernelBench problem, or with no inputs a solution, from one expression."""

    def write(expression, inputs=None, arguments="x", name=None):
        model = "Model" if inputs else "ModelNew"
        source = (
            f"class {model}(nn.Module):\n def forward(self, {arguments}): return {expression}\n"
        )
        if inputs:
            source += f"def get_inputs(): return [{inputs}]\ndef get_init_inputs(): return []\n"
        return module_file(name or ("problem" if inputs else "solution"), source)

    return write
