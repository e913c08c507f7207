"""A kernel asked for by name runs or raises. Only the automatic choice may fall back."""

import dataclasses

import pytest
import torch

import speedtrap
from speedtrap.core.errors import Unavailable, Unsupported
from speedtrap.core.kernel import Program
from speedtrap.library.choice import Chooser, choices
from speedtrap.library.launch_cache import forget_launches
from speedtrap.ops.matmul.op import OP
from speedtrap.ops.registry import kernels_of
from speedtrap.toolchains import driver, nvrtc
from speedtrap.workflows.survey import machine_rows


class OnlySquares(Program):
    def __init__(self, lacks):
        self.lacks = lacks

    def load(self):
        def matmul(a, b):
            if a.shape != b.shape:
                raise Unsupported("only squares")
            return torch.full_like(a, 7)

        return matmul

    def sources(self):
        return []

    def missing(self):
        return self.lacks


@pytest.fixture
def add_favourite(monkeypatch):
    def add(lacks=None):
        kernels = kernels_of("matmul")
        changes = {"name": "favourite", "rank": 999, "program": OnlySquares(lacks)}
        monkeypatch.setitem(
            kernels, "favourite", dataclasses.replace(kernels["cpu_blocked"], **changes)
        )
        monkeypatch.setattr(OP.caller, "chooser", Chooser(OP))
        forget_launches()

    yield add
    forget_launches()


def test_declined_inputs_go_to_the_next_best(add_favourite):
    add_favourite()
    assert speedtrap.matmul(torch.ones(1, 1), torch.ones(1, 1)).item() == 7
    a, b = torch.ones(1, 2), torch.ones(2, 1)
    with pytest.warns(UserWarning, match=r"falls back to cpu_blocked \(favourite: only squares"):
        assert speedtrap.matmul(a, b).item() == 2
    with pytest.raises(NotImplementedError, match="only squares"):
        speedtrap.matmul(a, b, kernel="favourite")


def test_a_missing_toolchain_is_announced(add_favourite):
    add_favourite("install it")
    a = torch.ones(1, 1)
    with pytest.warns(UserWarning, match="favourite: install it"):
        assert speedtrap.matmul(a, a).item() == 1
    with pytest.raises(Unavailable, match="install it"):
        speedtrap.matmul(a, a, kernel="favourite")


@pytest.mark.parametrize(
    ("driver_version", "nvrtc_version", "reason"),
    [((12, 2), (13, 0), "update the driver"), ((13, 0), (12, 1), "NVRTC 12.1 is too old")],
)
def test_an_old_driver_or_nvrtc_is_passed_over_and_doctor_says_why(
    monkeypatch, driver_version, nvrtc_version, reason
):
    monkeypatch.setattr(driver, "version", lambda: driver_version)
    monkeypatch.setattr(nvrtc, "_installed", lambda: nvrtc_version)
    assert any(reason in str(row) for row in machine_rows())
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    kernel, passed_over = next(choices(OP, torch.device("cuda"), "bf16"))
    assert kernel.baseline and reason in passed_over[0]
