"""`speedtrap board`: its inputs, its folder and its server."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from leaderboard.made_up import fill
from support import run_cli

from speedtrap.board import parallel
from speedtrap.board.pages import Pages
from speedtrap.core.errors import UsageError


def test_a_folder_is_searched_and_pytorch_is_never_imported(records, tmp_path):
    records.race({"a": 10})
    with records.path.open("a") as file:
        file.write('{"schema": 1, "op": "mat')
    (tmp_path / "other.jsonl").write_text('{"some": "log"}\n')
    done = run_cli("board", tmp_path, "--out", records.site, "--json", PYTHONPROFILEIMPORTTIME=1)
    assert done.returncode == 0
    assert json.loads(done.stdout)["records"] == 3
    assert "line 4: cut off" in done.stderr and "other.jsonl holds no records" in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in imported and "torch" not in imported


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot read"), ("", "no records in"), ('{"schema": 99}', "newer than this speedtrap")],
)
def test_bad_input_gets_one_line_and_no_site(records, content, cause):
    if content is not None:
        records.path.write_text(content)
    done = run_cli("board", records.path, "--out", records.site)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert cause in done.stderr
    assert not records.site.exists()


def test_a_new_build_drops_old_pages_and_keeps_the_users_files(records):
    records.add("old", 10)
    records.build()
    mine = ["CNAME", "assets/logo.png", "assets/fonts/a.woff", "files/notes.txt", "cases/a.html"]
    for path in map(records.site.joinpath, mine):
        path.parent.mkdir(exist_ok=True)
        path.write_text("kept")
    records.path.unlink()
    records.add("new", 10)
    records.build()
    assert [it.name[:3] for it in (records.site / "kernels").iterdir()] == ["new"]
    assert {(records.site / name).read_text() for name in mine} == {"kept"}
    assert (records.site / ".nojekyll").exists()


def test_another_site_is_never_replaced(records):
    records.add("a", 10)
    records.site.mkdir()
    (records.site / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="not a board"):
        records.build()
    assert [it.read_text() for it in records.site.iterdir()] == ["mine"]


def test_a_build_that_fails_leaves_the_last_site(records, monkeypatch):
    def full_disk(*arguments):
        raise OSError(28, "No space left on device")

    records.add("old", 10)
    records.build()
    before = sorted(records.site.rglob("*"))
    records.add("new", 10)
    monkeypatch.setattr(Pages, "front", full_disk)
    with pytest.raises(UsageError, match="No space left"):
        records.build()
    assert sorted(records.site.rglob("*")) == before


def test_two_processes_write_the_same_site_as_one(records, monkeypatch):
    def contents():
        records.build()
        return {it: it.read_bytes() for it in records.site.rglob("*") if it.is_file()}

    fill(records)
    alone = contents()
    monkeypatch.setattr(parallel, "FEWEST_SHARED", 1)
    monkeypatch.setattr(parallel, "_CHUNK", 2)
    assert contents() == alone


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda: os.stat("/no/such/file"), "No such"), (lambda: os._exit(9), "killed")],
)
def test_a_failure_of_the_second_process_is_not_lost(monkeypatch, fault, cause):
    monkeypatch.setattr(parallel, "FEWEST_SHARED", 1)
    monkeypatch.setattr(parallel, "_CHUNK", 1)
    with pytest.raises(OSError, match=cause):
        parallel.run_all([lambda: None, fault], set, lambda share: None)


def test_serve_shows_the_site_and_nothing_else(records):
    records.add("a", 10)
    records.site.mkdir()
    (records.site / "notes.txt").write_text("private")
    arguments = ["board", records.path, "--out", records.site, "--serve", "--port", "0", "--json"]
    command = [sys.executable, "-m", "speedtrap", *arguments]

    def interruptible():  # A shell's background jobs ignore Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=interruptible) as server:
        try:
            url = urlsplit(json.loads(server.stdout.readline())["url"])

            def status(path, **headers):
                connection = http.client.HTTPConnection(url.hostname, url.port, timeout=30)
                connection.request("GET", path, headers=headers)
                return connection.getresponse().status

            assert url.hostname == "127.0.0.1"
            assert status("/") == status("/assets/board.css") == 200
            assert status("/notes.txt") == status("/../records.jsonl") == status("/files/") == 404
            assert status("/", Host="elsewhere.invalid") == 403
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()


def test_a_port_in_use_is_named(records):
    records.add("a", 10)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run_cli("board", records.path, "--out", records.site, "--serve", "--port", port)
    assert done.returncode == 2
    assert f"cannot listen on port {port}" in done.stderr
