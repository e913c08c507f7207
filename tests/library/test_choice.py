"""A kernel asked for by name runs or raises. Only the automatic choice may fall back."""

import dataclasses

import pytest
import torch

import speedtrap
from speedtrap.core.errors import Unavailable, Unsupported
from speedtrap.core.kernel import Program
from speedtrap.library.choice import Chooser
from speedtrap.library.launch_cache import forget_launches
from speedtrap.ops.matmul.op import OP
from speedtrap.ops.registry import kernels_of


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
