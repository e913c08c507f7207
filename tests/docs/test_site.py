"""The site builds with no warning, and a page that is wrong stops the build."""

import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("material", reason="needs the docs extra: pip install '.[docs]'")

ROOT = Path(__file__).parents[2]


def build(root, site):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", site]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done = build(ROOT, folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_every_page_is_in_the_navigation(site):
    links = re.findall(r'href="([^"]+)" class="md-nav__link', (site / "index.html").read_text())
    pages = (page.relative_to(ROOT / "docs") for page in (ROOT / "docs").rglob("*.md"))
    assert {str(page.with_suffix(".html")) for page in pages} <= set(links)


@pytest.mark.parametrize("rung", ["v0", "v1", "v2", "v3", "v6"])
def test_a_rungs_page_shows_its_real_source(site, rung):
    source = (ROOT / f"src/speedtrap/ops/matmul/ladder/{rung}.cu").read_text()
    listing = source.split("// --8<-- [start:rung]\n")[1].split("// --8<-- [end:rung]")[0]
    page = (site / f"tutorial/{rung}.html").read_text()
    assert listing in html.unescape(re.sub(r"<[^>]+>", "", page))


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("[gone](../src/gone.py)", "src/gone.py"),
        ("[no such heading](../README.md#nowhere)", "#nowhere"),
        ('--8<-- "gone.cu"', "gone.cu"),
    ],
)
def test_a_fault_in_a_page_fails_the_build(tmp_path, fault, named):
    shutil.copytree(ROOT / "docs/tools", tmp_path / "docs/tools")
    settings = (ROOT / "mkdocs.yml").read_text().split("\nnav:")[0]
    (tmp_path / "mkdocs.yml").write_text(f"{settings}\nnav: [index.md]\n")
    (tmp_path / "README.md").write_text("# Home\n")
    (tmp_path / "docs/page.md").write_text(f"# Page\n\n{fault}\n")
    done = build(tmp_path, tmp_path / "site")
    assert done.returncode
    assert named in done.stderr
