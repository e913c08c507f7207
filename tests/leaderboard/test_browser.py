"""The site in real Chromium: from disk, and under a sub-path as GitHub Pages serves it."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from leaderboard.made_up import HOSTILE, Records, fill, fill_hostile

from speedtrap.board import bundles

playwright = pytest.importorskip("playwright.sync_api", reason="needs the playwright package")
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium (apt-get install chromium)")

PHONE = {"viewport": {"width": 360, "height": 740}}
LEAST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (c) => (c <= 10 ? c / 3294 : ((c / 255 + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  let least = [21, ""];
  for (const it of document.body.querySelectorAll(":not(svg *, .gold, .silver, .bronze)")) {
    const speaks = [...it.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    if (!speaks || !it.checkVisibility()) continue;
    let back = it;
    while (channels(getComputedStyle(back).backgroundColor)[3] === 0) back = back.parentElement;
    const [a, b] = [getComputedStyle(it).color, getComputedStyle(back).backgroundColor];
    const ratio = light(channels(a)) / light(channels(b));
    if (Math.max(ratio, 1 / ratio) < least[0]) least = [Math.max(ratio, 1 / ratio), it.outerHTML];
  }
  return least;
}"""

BROKEN_NUMBERS = """() => {
  const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, parent = node.parentElement;
    if (parent.closest("pre, script, svg, .unseen") || !parent.checkVisibility()) continue;
    for (const found of node.data.matchAll(/(?<![\\w])\\d[\\d.,]*\\d/g)) {
      const range = new Range();
      range.setStart(node, found.index);
      range.setEnd(node, found.index + found[0].length);
      const tops = [...range.getClientRects()].filter((it) => it.width).map((it) => it.top);
      if (new Set(tops).size > 1) broken.push(node.data);
    }
  }
  return broken;
}"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


def built(factory, filler):
    records = Records(factory.mktemp("board"))
    filler(records)
    records.build()
    return records


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return built(tmp_path_factory, fill)


@pytest.fixture
def visit(browser):
    """Opens a page. Any dialog, error or request to another place fails the test."""
    contexts, troubles = [], []

    def open_page(where, **options):
        url = where if isinstance(where, str) else where.as_uri()
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("dialog", lambda it: (troubles.append(it.message), it.dismiss()))
        page.on("pageerror", troubles.append)
        page.on("console", lambda it: it.type == "error" and troubles.append(it.text))
        page.on("request", lambda it: it.url[:8] == url[:8] or troubles.append(it.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not troubles


def listed(page):
    return page.locator("#problems tbody .name").all_inner_texts()


def test_the_front_page_searches_filters_and_sorts(full, visit):
    page = visit(full.site / "index.html")
    assert listed(page) == ["matmul", "matmul", "gelu", "relu"]  # Task 2 before task 10.
    page.get_by_label("Search").fill("MY_RE")
    assert listed(page) == ["relu"]
    page.get_by_label("Search").fill("nothing like it")
    assert page.get_by_role("status").inner_text() == "No problem matches."
    page.get_by_label("Search").fill("")
    for name, value, expected in [
        ("card", "Card B", ["matmul"]),
        ("language", "triton", ["matmul"]),
        ("dtype", "fp32", ["gelu", "relu"]),
        ("level", "1", ["gelu", "relu"]),
    ]:
        page.select_option(f"[name={name}]", value)
        assert listed(page) == expected
        page.select_option(f"[name={name}]", "")
    page.get_by_role("button", name="vs PyTorch").click()
    assert listed(page)[-1] == "relu"
    page.get_by_role("button", name="vs PyTorch").click()
    assert listed(page)[0] == "relu"


def test_a_filter_changes_the_figures_and_survives_going_back(full, visit):
    page = visit(full.site / "index.html")
    first = page.locator("#problems tbody tr").first
    assert "tuned" in first.inner_text()
    page.select_option("[name=language]", "python")
    assert "attempt_5" in first.inner_text() and "1.20×" in first.inner_text()
    first.locator(".name").click()
    page.go_back()
    page.reload()
    assert "attempt_5" in first.inner_text()


def test_a_long_list_is_shown_a_part_at_a_time(records, visit):
    for index in range(130):
        records.add("kernel", 10, op=f"problem{index}")
    records.build()
    page = visit(records.site / "index.html")
    assert len(listed(page)) == 100
    page.get_by_role("button", name="Show more").click()
    assert listed(page) == [f"problem{index}" for index in range(130)]


def test_the_keyboard_alone_reaches_a_download(full, visit):
    page = visit(full.site / "index.html")

    def tab_to(text):
        page.evaluate("new Promise(requestAnimationFrame)")  # Keys are lost before the first paint.
        for _ in range(40):
            page.keyboard.press("Tab")
            focused = page.locator(":focus")
            if text in (focused.get_attribute("name") or focused.inner_text()):
                assert focused.evaluate("it => getComputedStyle(it).outlineStyle") == "solid"
                return
        pytest.fail(f"Tab never reaches {text}")

    tab_to("q")
    page.keyboard.type("gelu")
    for link in ("gelu", "my_gelu"):
        tab_to(link)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    tab_to("Evaluation")


def test_it_works_under_a_sub_path_without_javascript(full, visit):
    handler = partial(SimpleHTTPRequestHandler, directory=full.site.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = visit(f"http://127.0.0.1:{server.server_port}/site/", java_script_enabled=False)
            page.get_by_role("link", name="matmul", exact=True).first.click()
            ranking = page.locator(".contest", has_text="8192×8192×8192").locator(".ranking").first
            assert ranking.locator(".rank").all_inner_texts() == list("122456")
            assert [ranking.locator(it).count() for it in (".gold", ".silver", ".bronze")] == [
                1,
                2,
                0,
            ]
            ranking.get_by_role("link", name="tuned").click()
            shown = page.locator(".result")
            assert "1,472 µs" in shown.inner_text()
            page.get_by_role("link", name="All 4 results").click()
            page.locator("tbody a", has_text="2048×2048×2048").click()
            assert "27.60 µs" in shown.inner_text()
            with page.expect_download() as download:
                shown.get_by_role("link", name="Evaluation").click()
            assert download.value.suggested_filename == "evaluate_tuned.py"
            assert "'2048x2048x2048'" in download.value.path().read_text()
        finally:
            server.shutdown()


def test_users_text_stays_text(tmp_path_factory, visit):
    site = built(tmp_path_factory, fill_hostile).site
    page = visit(site / "index.html", **PHONE)
    assert listed(page) == [HOSTILE]
    for path in site.rglob("*.html"):
        page.goto(path.as_uri())
        assert HOSTILE in page.inner_text("main")
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_kind_of_page_is_readable_on_a_phone(full, visit, scheme):
    page = visit(full.site / "index.html", color_scheme=scheme, **PHONE)
    red = page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 40) == (scheme == "dark")
    kinds = [("problems", "matmul"), ("experiments", "search")]
    kinds += [("kernels", name) for name in ("tuned", "broken", "attempt_5")]
    paths = [full.site / "index.html", *(full.page(*it).path for it in kinds)]
    paths += [next((full.site / it).iterdir()) for it in ("entries", "cases")]
    for path in [*(it.as_uri() for it in paths), f"{paths[0].as_uri()}#shape=8192"]:
        page.goto(path)
        clipped = "[...document.querySelectorAll('html, .card')].filter("
        clipped += "it => it.scrollWidth > it.clientWidth).map(it => it.outerHTML.slice(0, 200))"
        assert page.evaluate(clipped) == [], path
        assert page.evaluate(BROKEN_NUMBERS) == [], path
        contrast, element = page.evaluate(LEAST_CONTRAST)
        assert contrast >= 4.5, element


def test_a_shape_shows_its_languages_side_by_side_at_an_address(records, visit):
    for size in (1024, 4096):
        records.race({"slow": 95 * size, "fast": 70 * size}, size=size, language="cuda")
        records.add("tiled", 75 * size, size=size, language="triton")
    records.build()
    page = visit(records.site / "index.html")
    for field, text in [("shape", "4096"), ("shape", "4096 × ? × 4096"), ("q", "matmul 4096x4096")]:
        page.goto((records.site / "index.html").as_uri())
        page.fill(f"[name={field}]", text)
        shared = visit(page.evaluate("location.href"))
        assert listed(shared) == ["4096×4096×4096 bf16 nn"]
        fastest = [it.split() for it in shared.locator(".languages li").all_inner_texts()]
        assert fastest[1:] == [["cuda", "286.7", "ms", "fast"], ["triton", "307.2", "ms", "tiled"]]
    shared.locator("#problems .name").click()
    ranking = shared.locator(".contest:target")
    assert ranking.locator(".languages .name").all_inner_texts()[1:] == ["fast", "tiled"]
    page.fill("[name=q]", "409x4096")
    assert page.get_by_role("status").inner_text() == "No case matches."


def test_the_skip_link_keeps_the_filters(full, visit):
    page = visit(f"{(full.site / 'index.html').as_uri()}#dtype=fp32")
    page.locator(".skip").focus()
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "main"
    page.reload()
    assert listed(page) == ["gelu", "relu"]


def test_a_kernel_is_fastest_only_where_it_beats_the_baselines(records, visit):
    for size, time in ((1, 70), (2, 90), (3, 200)):
        records.race({"mine": time}, size=size)
    records.build()
    assert "fastest in 1 of 3 cases" in visit(records.site / "index.html").inner_text("tbody")


def test_a_large_board_shows_the_same_pages_and_downloads(
    full, tmp_path_factory, visit, monkeypatch
):
    monkeypatch.setattr(bundles, "FEWEST_RECORDS", 1)
    monkeypatch.setattr(bundles, "_BUNDLE_BYTES", 100_000)
    packed = built(tmp_path_factory, fill)
    assert len(list((packed.site / "bundles").iterdir())) > 2
    page = visit(packed.site / "index.html")
    for folder, name in [("problems", "matmul"), ("experiments", "search"), ("kernels", "tuned")]:
        page.goto(full.page(folder, name).path.as_uri())
        plain = page.title(), page.text_content("main")
        page.goto(packed.page(folder, name).path.as_uri())
        assert (page.text_content("main"), page.title()) == plain[::-1]
    for name, path in full.page("kernels", "tuned").downloads().items():
        with page.expect_download() as download:
            page.locator(f"[download='{name}']").click()
        assert download.value.path().read_bytes() == path.read_bytes()
    page.goto(packed.page("problems", "matmul").path.as_uri() + "#experiments")
    playwright.expect(page.locator("#experiments")).to_be_in_viewport()


def test_users_text_stays_text_in_a_large_board(tmp_path_factory, visit, monkeypatch):
    monkeypatch.setattr(bundles, "FEWEST_RECORDS", 1)
    page = visit(built(tmp_path_factory, fill_hostile).page("kernels", "child").path)
    assert HOSTILE in page.inner_text("main")
    assert page.locator("main img").count() == 0
