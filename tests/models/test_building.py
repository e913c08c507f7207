"""Which binaries `accelerate` builds before a model's first call."""

import pytest
from models.families import make

import speedtrap
from speedtrap.models.building import PLANNER, small_binaries


def binaries_of(family, architecture):
    reports = []
    speedtrap.accelerate(make(family), report=reports.append)
    return [*small_binaries(reports[0], "bf16", architecture)]


def folders_of(binaries):
    return {it.source.parts[it.source.parts.index("ops") + 1] for it in binaries}


@pytest.mark.parametrize(
    ("family", "folders"),
    [
        ("llama", {"rms_norm", "norms", "rope", "cross_entropy"}),
        ("bert", {"norms"}),
    ],
)
def test_one_for_each_row_kernel_that_the_model_uses_and_the_planner(family, folders):
    *cubins, last = binaries_of(family, "90a")
    assert last is PLANNER
    assert (folders_of(cubins), len(cubins)) == (folders, len(folders))
    assert {(it.architecture, it.defines["DTYPE"]) for it in cubins} == {("90a", "bf16")}


def test_an_older_card_needs_no_planner():
    assert {it.architecture for it in binaries_of("llama", "80")} == {"80"}
