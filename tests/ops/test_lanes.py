"""The lanes do what their names say, and no two are the same kernel."""

import subprocess
import sys

import pytest
import torch
from sass import count, functions_of

from speedtrap.core.errors import LaunchError
from speedtrap.ops.matmul.ladder.kernels import KERNELS as LADDER
from speedtrap.ops.matmul.lanes import cublaslt, kernels
from speedtrap.ops.registry import get_kernel

BF16 = "hopper_tensor_core_bf16"
# Tensor-core products a warp and a stage (two to a fragment), warps a block, cp.async.
WMMA = {
    "ada_tensor_core_fp16": (2, 4, False),
    "ada_tensor_core_bf16": (2, 4, False),
    "hopper_tensor_core_fp16": (2, 16, False),
    BF16: (2, 16, False),
    f"{BF16}_perf": (64, 8, False),
    f"{BF16}_warp2n": (4, 8, False),
    f"{BF16}_k32": (4, 16, False),
    f"{BF16}_warp2n_k32": (8, 8, False),
    f"{BF16}_async": (8, 8, True),
    f"{BF16}_async_wide": (16, 8, True),
    f"{BF16}_async_wide_k64": (32, 8, True),
    f"{BF16}_async_square": (32, 8, True),
    f"{BF16}_async_square_k64": (64, 8, True),
}
ON_FP32_UNITS = ["matrix_mult", "ada_gemm", "ada_gemm_k64_warp32_async"]
CUBLASLT = ["hopper_cublaslt_bf16", "hopper_cublaslt_bf16_check"]


def test_every_lane_descends_from_the_naive_one_and_none_is_chosen_automatically():
    assert {it.name for it in kernels.KERNELS} == {*WMMA, *ON_FP32_UNITS, *CUBLASLT}
    for lane in kernels.KERNELS:
        assert lane.rank == 0
        assert lane.baseline == (lane.name in CUBLASLT)
        while lane.parent:
            lane = get_kernel("matmul", lane.parent)
        assert lane.name == "matrix_mult"
    assert get_kernel("embed_matmul", "tokenizer_kernel").rank == 0


@pytest.mark.cuda
@pytest.mark.parametrize("name", WMMA)
def test_a_wmma_lane_has_the_products_and_copies_of_its_name(name):
    products, warps, asynchronous = WMMA[name]
    (library,) = get_kernel("matmul", name).program.units()
    m, n, warp_m, warp_n = (library.defines[it] for it in ("TILE_M", "TILE_N", "WARP_M", "WARP_N"))
    assert m * n == warps * warp_m * warp_n
    for code in functions_of(name):
        assert count(code, "HMMA") == products
        assert count(code, "HMMA.16816.F32.BF16") == (products if "bf16" in name else 0)
        assert count(code, "LDSM")
        assert bool(count(code, "LDGSTS")) == asynchronous
        assert count(code, "BAR.SYNC") == (2 if asynchronous else 3)


@pytest.mark.cuda
def test_two_n_fragments_share_one_fragment_of_a():
    (one,), (two,) = functions_of(BF16), functions_of(f"{BF16}_warp2n")
    assert (count(one, "LDSM.16.M88"), count(one, "LDSM.16.MT88")) == (1, 1)
    assert (count(two, "LDSM.16.M88"), count(two, "LDSM.16.MT88")) == (1, 2)


@pytest.mark.cuda
@pytest.mark.parametrize("name", ON_FP32_UNITS)
def test_a_lane_on_the_fp32_units_uses_only_the_memory_it_claims(name):
    for code in functions_of(name):
        assert count(code, "FFMA")
        assert not count(code, "HMMA")
        assert bool(count(code, "LDS")) == (name != "matrix_mult")
        assert bool(count(code, "LDGSTS")) == name.endswith("async")


@pytest.mark.cuda
@pytest.mark.parametrize("name", [it for it in [*WMMA, *ON_FP32_UNITS] if it.startswith("ada_")])
def test_an_ada_lane_builds_for_ada_too(name):
    assert len(functions_of(name, "sm_89")) == len(functions_of(name, "sm_90")) == 1


@pytest.mark.cuda
def test_no_lane_or_rung_is_an_alias_of_another():
    owners = {}
    for kernel in kernels.KERNELS + LADDER:
        for code in functions_of(kernel.name) if not kernel.baseline else ():
            assert owners.setdefault(code, kernel.name) == kernel.name
    assert len(owners) > len(WMMA) + len(LADDER)


def test_the_check_lane_accepts_a_right_product_and_names_a_wrong_element():
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randn(it, generator=generator).bfloat16() for it in ((300, 512), (512, 40)))
    c = (a.float() @ b.float()).bfloat16()
    cublaslt.verify(a, b, c)
    with pytest.raises(LaunchError, match="where float64 gives"):
        cublaslt.verify(a, b, (a[:, 1:].float() @ b[1:].float()).bfloat16())
    c[-1, 7] = torch.nan
    with pytest.raises(LaunchError, match="nan at row 299, column 7"):
        cublaslt.verify(a, b, c)


@pytest.mark.gpu
def test_the_ceiling_can_be_captured_on_a_shape_that_it_has_not_timed():
    a = torch.randint(-2, 3, (264, 264), device="cuda").bfloat16()
    matmul = get_kernel("matmul", "hopper_cublaslt_bf16").program.load()
    matmul(a[:64], a)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        c = matmul(a, a)
    graph.replay()
    assert torch.equal(c, (a.double() @ a.double()).bfloat16())


@pytest.mark.gpu
@pytest.mark.parametrize("bad", [-1, 50])
def test_an_id_out_of_range_is_a_device_side_error(bad):
    script = f"""
import torch, speedtrap
table, weight = torch.ones(50, 64, device="cuda"), torch.ones(64, 8, device="cuda")
ids = torch.tensor([0] * 70 + [{bad}], device="cuda")
print(speedtrap.embed_matmul(ids, table, weight, kernel="tokenizer_kernel").cpu())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode
    assert "an id is out of range" in done.stderr
    assert "device-side assert" in done.stderr
