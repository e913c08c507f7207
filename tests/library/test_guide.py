"""The guide to adding an op quotes real files."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/adding-an-op.md").read_text()
EXCERPTS = dict(re.findall(r"```\w+\n(?:#|//) (\S+)\n(.*?)```", GUIDE, re.S))


def test_every_block_names_its_file():
    assert len(EXCERPTS) == GUIDE.count("```") // 2


@pytest.mark.parametrize("name", EXCERPTS)
def test_its_lines_are_in_that_file_in_order(name):
    file = ROOT / name if (ROOT / name).exists() else ROOT / "src/speedtrap" / name
    lines = iter(file.read_text().splitlines())
    for line in EXCERPTS[name].splitlines():
        assert line in lines
