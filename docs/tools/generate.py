"""Writes the docs' tables, plots and diagrams from the records in results/published.

A page holds `<!-- generated: KIND ARGUMENTS -->` and `<!-- end -->`. A kind is a method of
the class in blocks.py, which serves the tutorial, or of one in a file named *_tables.py.
"""

import argparse
import re
import sys
from pathlib import Path

from attention_tables import AttentionTables
from blocks import Blocks
from gemm_tables import GemmTables
from model_tables import ModelTables
from op_tables import OpTables
from races import NotMeasured
from tables import table

_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)
_PAGES = ("results", "attention", "languages", "ops", "python", "cpp")


class Headline:
    def __init__(self, *tables: ModelTables | AttentionTables | GemmTables) -> None:
        self._tables = tables

    def headline(self) -> str:
        rows = (row for it in self._tables for row in it.headline_rows())
        return table(["Work", "Against", "Speedup", "Range", "Card"], rows)


def wanted(root: Path) -> dict[Path, str | None]:
    """What each file should hold; None for an image that no page uses."""
    folder, published = root / "docs/tutorial", root / "results/published"
    blocks = Blocks(published)
    tables = [it(published) for it in (ModelTables, AttentionTables, GemmTables)]
    makers = [blocks, Headline(*tables), *tables, OpTables(published)]

    def fill(match: re.Match[str]) -> str:
        kind, *arguments = match[2].split()
        (make,) = (getattr(it, kind) for it in makers if hasattr(it, kind))
        try:
            content = make(*arguments)
        except NotMeasured:
            content = "*Not measured: no published record holds this.*"
        return f"{match[1]}\n{content}\n\n{match[3]}"

    files = [root / "README.md", *(root / f"docs/{it}.md" for it in _PAGES), *folder.glob("*.md")]
    pages = {it: _BLOCK.sub(fill, it.read_text(encoding="utf-8")) for it in files if it.exists()}
    images = {folder / "images" / name: content for name, content in blocks.images.items()}
    return {**dict.fromkeys(folder.glob("images/*.svg")), **pages, **images}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="Change nothing; fail if out of date.")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2])
    given, stale = parser.parse_args(), False
    for file, content in sorted(wanted(given.root).items()):
        if content == (file.read_text(encoding="utf-8") if file.exists() else None):
            continue
        stale = True
        name = file.relative_to(given.root)
        print(f"{name} is out of date; run docs/tools/generate.py" if given.check else name)
        if not given.check:
            file.unlink() if content is None else file.write_text(content, encoding="utf-8")
    return int(stale and given.check)


if __name__ == "__main__":
    sys.exit(main())
