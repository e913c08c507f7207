import textwrap

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    marks = {mark.name for mark in item.iter_markers()}
    if marks & {"gpu", "hopper"} and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU, and PyTorch sees none")
    if "hopper" in marks and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """So that `-m gpu` selects all that needs a GPU."""
    for item in items:
        if item.get_closest_marker("hopper"):
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def kernel_file(tmp_path):
    """Writes a loose Python kernel, after `import torch`, and returns its path."""

    def write(source, name="candidate"):
        path = tmp_path / f"{name}.py"
        path.write_text("import torch\n" + textwrap.dedent(source))
        return path

    return write
