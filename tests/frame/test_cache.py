import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from speedtrap.core.errors import BuildError, LaunchError, Unavailable
from speedtrap.toolchains.cache import Entry
from speedtrap.toolchains.cpp import CppLibrary


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPEEDTRAP_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("SPEEDTRAP_NO_JIT", raising=False)


def get(compiler, content="built"):
    def build(target):
        target.write_text(content)
        return ""

    return Entry("x.bin", ["source"]).get(compiler, build, "get a compiler")


def test_an_entry_is_rebuilt_only_for_a_different_compiler():
    assert get("1.0", "first").read_text() == "first"
    assert get("1.0", "second").read_text() == "first"
    assert get(None, "second").read_text() == "first"
    assert get("2.0", "second").read_text() == "second"


def test_a_damaged_entry_is_rebuilt():
    get("1.0").write_text("buil")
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
