"""Tests that each registered kernel gets with no further edit."""

import random
from functools import cache as cache_results
from itertools import chain, zip_longest

import pytest
from sass import disassemble
from support import kernel_param

import speedtrap
from speedtrap.library.kernels import obstacle
from speedtrap.ops.registry import all_kernels, kernels_of
from speedtrap.toolchains import cache, machine_code
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.workflows.build import build, units_of

resources = cache_results(machine_code.resources)  # Several ops share the GEMM's builds.
KERNELS = all_kernels()
JUDGED = [kernel for kernel in KERNELS if kernel.language != "pytorch"]


@pytest.mark.parametrize(
    ("kernel", "device"), [kernel_param(it, device) for it in JUDGED for device in it.devices]
)
@pytest.mark.long(15)
def test_passes_check(kernel, device):
    if reason := obstacle(kernel, device):
        pytest.skip(reason)
    result = speedtrap.check(kernel.name, op=kernel.op, device=device)
    assert result.verdict == "pass", result.findings
    assert result.passed > result.declined


def lacking(instructions, binaries):
    """Those in none of the binaries. Disassembling is slow, so it stops once all are found, and
    takes the sources in turn, shuffled, since neighbouring builds are much alike."""
    by_source = {}
    for binary in random.Random(0).sample(binaries, len(binaries)):
        by_source.setdefault(binary.name, []).append(binary)
    left = set(instructions)
    for binary in filter(None, chain(*zip_longest(*by_source.values()))):
        code = disassemble(binary)
        assert "sm_90" in code or "sm_80" in code
        if not (left := {it for it in left if it not in code}):
            break
    return left


@pytest.mark.parametrize(
    "kernel", [kernel_param(it) for it in KERNELS if "cuda" in it.devices and not it.baseline]
)
@pytest.mark.timeout(3000)  # The GEMM has hundreds of builds.
def test_builds_with_its_claimed_instructions_and_no_spills(kernel):
    if reason := kernel.program.missing():
        pytest.skip(reason)
    (built,) = build([kernel])
    assert built.error is None
    host_code = {it.build() for it in units_of(kernel) if isinstance(it, CppLibrary)}
    binaries = [it for it in built.binaries if it not in host_code]
    assert binaries
    for binary in binaries:
        assert (used := resources(binary))
        assert [function for function in used if function.stack_bytes] == [], binary
        assert "Potential Performance Loss" not in cache.note_of(binary)["log"], binary
    assert lacking(kernel.instructions, binaries) == set()


@pytest.mark.parametrize("kernel", [kernel_param(it) for it in KERNELS])
def test_is_described(kernel):
    assert kernel.description
    assert kernel.parent is None or kernel.parent in kernels_of(kernel.op)
    assert all(path.is_file() for path in kernel.program.sources())
