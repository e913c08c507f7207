"""A user's own .mojo file, through the real compiler."""

import pytest
import torch

import speedtrap
from speedtrap.core.errors import BuildError, UsageError
from speedtrap.formats.mojo_file import mojo_program
from speedtrap.ops.registry import get_op
from speedtrap.toolchains import machine_code, mojo
from speedtrap.toolchains.native import PACKAGE

pytestmark = pytest.mark.mojo
compiles = pytest.mark.skipif(not mojo.TOOLCHAIN.version(), reason=mojo.TOOLCHAIN.remedy)


@pytest.fixture
def starter(tmp_path):
    """Writes a starter, with one replacement, under a name that is not that of a module."""

    def write(language, old="", new=""):
        text = (PACKAGE / "formats" / "starters" / language / "matmul.mojo.in").read_text()
        assert old in text
        path = tmp_path / "my first-try.mojo"
        path.write_text(text.replace(old, new))
        return path

    return write


def program_of(path):
    return mojo_program(path, get_op("matmul"), over=None)


@compiles
def test_a_cpu_file_runs_on_tensors(starter):
    a, b = torch.randn(5, 7), torch.randn(7, 3)
    torch.testing.assert_close(program_of(starter("mojo")).load()(a, b), a @ b)


@compiles
def test_a_cpu_file_that_drops_the_last_k_fails_check(starter):
    path = starter("mojo", "range(args.k)", "range(args.k - 1)")
    assert speedtrap.check(path, shape="9x17x33", dtype="fp32").verdict == "fail"


@compiles
def test_a_gpu_file_builds_with_no_gpu_and_yields_its_constants(starter):
    (unit,) = program_of(starter("mojo-gpu")).units()
    assert "FFMA" in machine_code.disassemble(unit.build())
    assert unit.constants == {"THREADS": 128, "TILE_M": 1, "TILE_N": 128}


@pytest.mark.gpu
def test_the_gpu_starter_passes_check(starter):
    path = starter("mojo-gpu")
    if reason := program_of(path).missing():
        pytest.skip(reason)
    result = speedtrap.check(path)
    assert result.verdict == "pass", result.findings


@compiles
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "var sum = Float32(0)",
            "var sum = nothing",
            r"my first-try\.mojo:\d+:\d+: error.*nothing",
        ),
        ("comptime TILE_M = 1\n", "", r"my first-try\.mojo must define .*TILE_M"),
    ],
)
def test_a_build_error_names_the_users_file_and_the_cause(starter, old, new, message):
    (unit,) = program_of(starter("mojo-gpu", old, new)).units()
    with pytest.raises(BuildError, match=message):
        unit.build()


def test_a_gpu_file_for_another_op_is_refused(starter):
    with pytest.raises(UsageError, match="must be one of matmul, not of softmax"):
        mojo_program(starter("mojo-gpu"), get_op("softmax"), over=None)


def test_the_cache_key_follows_imports_and_holds_no_path(tmp_path):
    def key(folder, deepest):
        (tmp_path / folder / "parts").mkdir(parents=True)
        (tmp_path / folder / "main.mojo").write_text("from helper import x")
        (tmp_path / folder / "helper.mojo").write_text("import parts.deep")
        (tmp_path / folder / "parts" / "deep.mojo").write_text(deepest)
        return (
            mojo.MojoKernel(tmp_path / folder / "main.mojo", "f", ["THREADS"])._cache_entry().binary
        )

    assert key("here", "one") == key("there", "one") != key("edited", "two")
