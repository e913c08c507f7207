"""The commands that the pages on judging show do what they say."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from speedtrap.cli import app

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["your-kernel.md", "commands.md"])
def test_each_command_of_a_page_runs(page, examples, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(examples)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"(?m)^\$ speedtrap (.*)", (DOCS / page).read_text())
    assert commands
    for command in commands:
        words = shlex.split(command, comments=True)
        quick = ["--repeat", "2", "--rest", "0"] if words[0] in ("bench", "compare") else []
        done = CliRunner().invoke(app, words + quick, catch_exceptions=False)
        assert done.exit_code == ("exits with 1" in command), command
