import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from speedtrap.core.errors import BuildError, LaunchError, Unavailable, Unsupported
from speedtrap.toolchains import cache
from speedtrap.toolchains.cache import Entry
from speedtrap.toolchains.cpp import CppLibrary
from speedtrap.toolchains.native import NativeProgram

BUILD = """
import pathlib, sys
from speedtrap.toolchains.cpp import CppLibrary
CppLibrary(pathlib.Path(sys.argv[1])).call(b"")
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SPEEDTRAP_NO_JIT", raising=False)


def get(compiler, content="built"):
    def build(target):
        target.write_text(content)
        return ""

    return Entry("x.bin", ["source"]).get(compiler, build, "get a compiler")


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "kernel.cpp"
    path.write_text('extern "C" int speedtrap_run(void*) { return 0; }')
    return path


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """Puts a shell script in the C++ compiler's place."""

    def write(script):
        path = tmp_path / "compiler"
        path.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo 1.0 && exit\n{script}\n')
        path.chmod(0o755)
        monkeypatch.setenv("CXX", str(path))

    return write


@pytest.fixture
def into_the_wheel(tmp_path, monkeypatch):
    """Moves all that has been built to where a prebuilt wheel has it."""
    monkeypatch.setattr(cache, "PREBUILT", tmp_path / "prebuilt")
    return lambda: shutil.move(cache.root(), cache.PREBUILT)


def test_an_entry_is_rebuilt_only_for_a_different_compiler():
    assert get("1.0", "first").read_text() == "first"
    assert get("1.0", "second").read_text() == "first"
    assert get(None, "second").read_text() == "first"
    assert get("2.0", "second").read_text() == "second"


@pytest.mark.parametrize("name", ["x.bin", "entry.json"])
@pytest.mark.parametrize("content", [None, b"", b"buil", b"[]", b"{}", b"\xff\0"])
def test_a_damaged_entry_is_rebuilt(name, content):
    file = get("1.0", "first").with_name(name)
    file.unlink()
    if content is not None:
        file.write_bytes(content)
    assert get("1.0").read_text() == "built"


def test_a_moved_cache_serves_without_a_compiler(tmp_path, monkeypatch):
    get("1.0")
    shutil.move(tmp_path / "cache", tmp_path / "elsewhere")
    with pytest.raises(Unavailable, match="get a compiler"):
        get(None)
    monkeypatch.setenv("SPEEDTRAP_CACHE", str(tmp_path / "elsewhere"))
    assert get(None).read_text() == "built"


def test_building_can_be_forbidden(monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_NO_JIT", "1")
    with pytest.raises(Unavailable, match="SPEEDTRAP_NO_JIT"):
        get("1.0")


def test_builds_that_race_leave_one_entry(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert {path.read_text() for path in pool.map(get, ["1.0"] * 32)} == {"built"}
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_processes_share_a_cache(source):
    runs = [subprocess.Popen([sys.executable, "-c", BUILD, source]) for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    (entry,) = cache.root().iterdir()
    assert {file.name for file in entry.iterdir()} == {"kernel.so", "entry.json"}


def test_what_a_killed_build_leaves_is_cleared_once_it_is_old(source, compiler):
    compiler('touch "$TMPDIR/half.o"; kill -KILL $PPID')
    assert subprocess.run([sys.executable, "-c", BUILD, source]).returncode == -signal.SIGKILL
    (litter,) = cache.root().glob("*/half.o")
    get("1.0")
    assert litter.exists(), "as far as its age tells, that build is still running"
    for path in cache.root().iterdir():
        os.utime(path, (0, time.time() - 86400))
    binary = get("2.0")
    assert list(cache.root().iterdir()) == [binary.parent]


def test_a_full_disk_is_not_blamed_on_the_kernel(source, compiler):
    compiler(f"exec c++ -S '{source}' -o - >/dev/full")
    with pytest.raises(Unavailable, match="No space left"):
        CppLibrary(source).build()


def test_a_prebuilt_entry_follows_the_same_rules_and_is_never_written(into_the_wheel):
    get("1.0", "shipped")
    into_the_wheel()
    assert get(None) == get("1.0") and get(None).is_relative_to(cache.PREBUILT)
    assert get("2.0", "own").read_text() == "own"
    assert get(None).read_text() == "shipped"
    get(None).write_text("damaged")
    assert get(None).read_text() == "own"


def test_a_kernel_that_only_shares_prebuilt_binaries_is_missing(
    source, into_the_wheel, monkeypatch
):
    shared, own = (CppLibrary(source, {"N": n}) for n in (1, 2))
    shared.build()
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert NativeProgram([own, shared], print).missing() is None
    into_the_wheel()
    assert NativeProgram([shared], print).missing() is None
    assert "g++" in NativeProgram([own, shared], print).missing()
    with pytest.raises(Unsupported, match="needs a build"):  # So the automatic choice moves on.
        own.call(b"")


def test_an_edited_header_is_noticed_though_its_time_stamp_is_not(tmp_path):
    source, header = tmp_path / "kernel.cpp", tmp_path / "status.h"
    source.write_text('#include "status.h"\nextern "C" int speedtrap_run(void*) { return S; }')
    header.write_text("#define S 0")
    CppLibrary(source).call(b"")
    before = header.stat()
    header.write_text("#define S 7")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(LaunchError, match="status 7"):
        CppLibrary(source).call(b"")


def test_a_failed_build_names_the_line_and_leaves_nothing(tmp_path):
    source = tmp_path / "kernel.cpp"
    source.write_text("\nint x = nonsense;")
    with pytest.raises(BuildError, match=r"kernel\.cpp:2"):
        CppLibrary(source).build()
    assert list((tmp_path / "cache").iterdir()) == []
