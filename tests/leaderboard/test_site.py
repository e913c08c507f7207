"""The pages and downloads, read without a browser."""

import ast
import functools
import html
import json
import re
from urllib.parse import urldefrag

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from leaderboard.made_up import HOSTILE, Page, Records, fill, fill_hostile

from speedtrap.board import evaluation, listing, pages
from speedtrap.core.errors import UsageError


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    records = Records(tmp_path_factory.mktemp("full"))
    fill(records)
    fill_hostile(records)
    records.build()
    return records


def test_every_link_is_relative_and_leads_somewhere(full):
    parsed = {path: Page(path) for path in full.site.rglob("*.html")}
    links = [
        (path, attrs[key])
        for path, page in parsed.items()
        for _, attrs in page.elements
        for key in ("href", "src")
        if key in attrs
    ]
    assert len(links) > 500
    for path, link in links:
        file, anchor = urldefrag(link)
        target = (path.parent / file).resolve() if file else path
        assert target.is_file() and target.is_relative_to(full.site), (path, link)
        assert not anchor or any(it.get("id") == anchor for _, it in parsed[target].elements), link


def test_a_kernels_page_has_its_facts_and_downloads(records):
    outside = {"op": "relu", "level": "1", "task": "19", "problem": {"p.py": records.blob("ref")}}
    profile = {"registers": 96, "files": {"trace.json": records.blob("{}")}}
    records.race({}, native=200, compiled=150, run="another", **outside)
    records.race({"first": 70}, code="a = 1\nb = 2\n", **outside)
    made_by = {"model": "made-up", "temperature": 0.0, "profile": profile}
    records.race(
        {"second": 50}, parents={"second": "first"}, code="a = 1\nb = 3\n", **outside, **made_by
    )
    records.race({}, native=300, compiled=250, run="a third", **outside)
    records.build()
    page = records.page("kernels", "second")
    for fact in [
        "Operation relu Level 1 Task 19",
        "Model made-up Temperature 0.0",
        "Runtime 50.00 µs",
        "PyTorch native 100.0 µs speedup 2.00×",
        "PyTorch compiled 80.00 µs speedup 1.60×",
        "Verdict pass maximum difference 0.00125",
        "speedtrap bench --problem relu/p.py --kernel kernel.py --device cuda --dtype bf16",
        "registers 96",
        "-b = 2 +b = 3",
        "first parent 70.00 µs",
    ]:
        assert fact in page.text
    files = {name: path.read_text() for name, path in page.downloads().items()}
    assert "b = 3" in files.pop("evaluate_second.py")
    assert json.loads(files.pop("profile.json")) == {"registers": 96}
    assert files == {"p.py": "ref", "kernel.py": "a = 1\nb = 3\n", "trace.json": "{}"}
    assert not any(tag == "script" for tag, _ in page.elements)


def test_a_problems_page_marks_baselines_classes_and_failures(full):
    text = full.page("problems", "matmul").text
    for fact in [
        "torch baseline",
        "Precision class fp16-accumulate",
        "broken mismatch : the reason for mismatch",
        "Speed against size",
        "peak: 989.4 TFLOPS, 3.35 TB/s",
        "The ladder",
        "Card B",
    ]:
        assert fact in text


def test_an_experiments_page_tells_the_search_from_the_fresh_timing(full):
    text = full.page("experiments", "search").text
    assert "Best in the search 1.30× over torch" in text
    assert "Winner, on fresh inputs 1.20×" in text
    assert "Failed 2 1 build, 1 no-source" in text


def test_users_text_makes_no_element_and_no_page(full):
    for path in full.site.rglob("*.html"):
        assert "<img src=x" not in path.read_text()
        assert "<script>" not in path.read_text()
    assert HOSTILE in full.page("kernels", "failed").raw_text
    assert {path.suffix for path in (full.site / "files").iterdir()} == {
        ".py",
        ".h",
        ".json",
        ".zip",
        ".txt",
    }


@given(st.text("ab1_( \n\"'\\#/*@<>&;"), st.sampled_from(["k.py", "k.cu", "k.mojo"]))
def test_highlighting_keeps_the_text(text, name):
    code = listing.listing(name, text.encode()).code
    bare = re.sub(r"</?(b|i|q|var|dfn)>", "", code)
    assert "<" not in bare
    assert html.unescape(str(bare)) == text.rstrip("\n")


def test_highlighting_tells_the_kinds_of_token_apart():
    code = listing.listing("k.cu", b'if (n < 2) f("//"); // if').code
    assert code == '<b>if</b> (n &lt; <var>2</var>) <dfn>f</dfn>(<q>"//"</q>); <i>// if</i>'
    code = listing.listing("k.py", b'"""if\n\nif""" if').code
    assert code == '<q>"""if</q>\n<q></q>\n<q>if"""</q> <b>if</b>'


@given(st.binary() | st.text("'\"\\\r\n\x00aé\u202e").map(str.encode))
@example(b"'''\nimport os\n'''\\")
def test_an_evaluation_holds_a_files_very_bytes(content):
    text = ast.literal_eval(evaluation.literal(content).encode().decode())
    assert text.encode(errors="surrogateescape") == content


def test_a_long_ranking_is_split_over_pages(records, monkeypatch):
    monkeypatch.setattr(pages, "_FEATURED_ROWS", 2)
    monkeypatch.setattr(pages, "_PAGE_ROWS", 3)
    for index in range(7):
        records.add(f"kernel{index}", 10 * (index + 1))
    records.build()
    assert "All 7 kernels" in records.page("problems", "matmul").text
    rows = [re.findall(r"kernel(\d)", Page(it).text) for it in (records.site / "cases").iterdir()]
    assert sorted(map("".join, rows)) == ["012", "345", "6"]


def test_absent_blobs_are_said_to_be_absent(records):
    records.add("lost", 10, source={"lost.py": "0" * 64})
    with pytest.warns(UserWarning, match="1 of the files .* absent"):
        records.build()
    page = records.page("kernels", "lost")
    assert "The source was not with the records" in page.text
    assert list(page.downloads()) == ["op.py"]


@pytest.mark.filterwarnings("ignore:.*absent or damaged")
def test_no_value_in_any_field_gives_a_traceback(records, monkeypatch):
    monkeypatch.setattr(pages, "_environment", functools.cache(pages._environment))
    records.race({"old": 20})
    records.attempt(1, 0, 2.0)
    *others, last = records.path.read_text().splitlines()
    good = json.loads(last)
    places = [(good, key) for key in good]
    for table in (good["case"], good["time_us"], good["roofline"], good["extra"]["experiment"]):
        places += [(table, key) for key in table]
    outcomes = set()
    for table, key in places:
        kept = table[key]
        for value in (None, -1, "x\ud800", [1], {"a": [1]}, float("nan")):
            table[key] = value
            records.path.write_text("\n".join([*others, json.dumps(good)]))
            try:
                outcomes.add(records.build().records)
            except UsageError as error:
                assert "records.jsonl, line 4" in str(error)
                outcomes.add("refused")
        table[key] = kept
    assert outcomes == {4, "refused"}
