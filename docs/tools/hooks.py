"""MkDocs hooks that let the same Markdown serve the site and a reader of the repository."""

import logging
import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

HOME = "index.md"
_CODE_OR_LINK = re.compile(
    r"^ *```.*?^ *```|`[^`\n]*`|"
    r"(?P<bang>!?)\[(?P<text>[^\]]*)\]\((?P<path>[^)#:\s]+)(?P<rest>#[^)]*)?\)",
    re.M | re.S,
)
_log = logging.getLogger("mkdocs.hooks")


def _root(config: MkDocsConfig) -> Path:
    return Path(config.docs_dir).parent


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """The README is the home page, and no page needs an entry in mkdocs.yml to be listed."""
    listed = {page for section in config.nav[1:] for pages in section.values() for page in pages}
    others = sorted({file.src_uri for file in files.documentation_pages()} - listed)
    config.nav = [{"Home": HOME}, *config.nav[1:], *([{"Manual": others}] if others else [])]
    readme = (_root(config) / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, HOME, content=readme))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """A link to a file that is in the repository but not on the site becomes its text."""
    here = posixpath.dirname(f"docs/{page.file.src_uri}")
    written_in = "" if page.file.src_uri == HOME else here

    def relink(match: re.Match[str]) -> str:
        if not match["path"]:
            return match[0]
        target = posixpath.normpath(posixpath.join(written_in, match["path"]))
        target = f"docs/{HOME}" if target == "README.md" else target
        file = files.get_file_from_path(posixpath.relpath(target, "docs"))
        if file and file.inclusion.is_included():
            path = posixpath.relpath(target, here)
            return f"{match['bang']}[{match['text']}]({path}{match['rest'] or ''})"
        if not (_root(config) / target).exists():
            _log.warning("%s links to %s, which does not exist", page.file.src_uri, target)
        return match["text"]

    return _CODE_OR_LINK.sub(relink, markdown)
