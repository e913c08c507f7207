import gc
import os
import sys
import textwrap

import pytest
from hypothesis import settings
from scheduling import balanced

# The tests fill every core with processes, so threads that spin and pools of compilers only take
# time from others. PyTorch and NumPy read these when they are imported.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
# They start hundreds of Pythons, which would each compile the same modules.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collecting imports a million objects that stay, so the garbage collector can skip them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def sleep_while_waiting_for_the_gpu():
    """By default a wait spins, and waits are long on a GPU that many processes share."""
    from speedtrap.toolchains import driver

    if "PYTEST_XDIST_WORKER" in os.environ and driver.version():
        api = driver.api()
        if not api.cuInit(0)[0]:
            api.cuDevicePrimaryCtxSetFlags(0, int(api.CUctx_flags.CU_CTX_SCHED_BLOCKING_SYNC))


def pytest_runtest_teardown():
    """What PyTorch keeps after a large test is lacking to the other processes."""
    import torch

    if torch.cuda.is_initialized() and torch.cuda.memory_reserved() > 2 << 30:
        torch.cuda.empty_cache()


def pytest_runtest_setup(item):
    import torch

    marks = {mark.name for mark in item.iter_markers()}
    if marks & {"gpu", "hopper"} and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU, and PyTorch sees none")
    if "hopper" in marks and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:  # So that `-m gpu` selects all that needs a GPU.
        if item.get_closest_marker("hopper"):
            item.add_marker(pytest.mark.gpu)
    yield
    if worker := getattr(config, "workerinput", None):
        items[:] = balanced(items, worker["workercount"])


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
