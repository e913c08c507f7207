"""Writes the docs' tables, plots and diagrams from the records in results/published.

A page holds `<!-- generated: KIND ARGUMENTS -->` and `<!-- end -->`. blocks.py has the tutorial's
kinds, results.py those of the README and results.md, and attention_tables.py those of attention.
"""

import argparse
import re
import sys
from functools import partial
from pathlib import Path

from attention_tables import AttentionTables
from blocks import Blocks
from races import NotMeasured

from results import Results

_BLOCK = re.compile(r"(<!-- generated: (.+?) -->\n).*?(<!-- end -->)", re.S)


def wanted(root: Path) -> dict[Path, str | None]:
    """What each file should hold; None for an image that no page uses."""
    folder, blocks = root / "docs/tutorial", Blocks(root / "results/published")
    attention = AttentionTables(root / "results/published")

    def fill(kinds: object, match: re.Match[str]) -> str:
        kind, *arguments = match[2].split()
        try:
            content = getattr(attention if kind.startswith("attention_") else kinds, kind)(
                *arguments
            )
        except NotMeasured:
            content = "*Not measured: no published record holds this.*"
        return f"{match[1]}\n{content}\n\n{match[3]}"

    sources: dict[Path, object] = dict.fromkeys(folder.glob("*.md"), blocks)
    summaries = filter(
        Path.exists, (root / it for it in ("README.md", "docs/results.md", "docs/attention.md"))
    )
    sources |= dict.fromkeys(summaries, Results(root / "results/published"))
    pages = {
        page: _BLOCK.sub(partial(fill, kinds), page.read_text(encoding="utf-8"))
        for page, kinds in sources.items()
    }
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
