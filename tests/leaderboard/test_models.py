"""The page of whole models."""

import math

import pytest
from leaderboard.made_up import Page

from speedtrap.board.site import build
from speedtrap.core.errors import UsageError


def page_of(records):
    build([records.path.parent], records.site, "A board")
    return Page(records.site / "models/index.html")


def verdicts(page):
    marks = (attrs.get("class") for _, attrs in page.elements)
    return [it for it in marks if it in ("faster", "slower", "even")]


def test_a_scene_is_set_against_its_faster_baseline_and_a_loss_shows(records):
    records.model_race("A", {"eager": 300, "compile": 200, "accelerate": 100})
    records.model_race("B", {"eager": 100, "compile": 200, "accelerate": 125})
    page = page_of(records)
    assert "A, 4 layers: training on 2×2,048 tokens Card A 2.00× compile" in page.text
    assert "B, 4 layers: training on 2×2,048 tokens Card A 0.80× eager" in page.text
    assert verdicts(page)[:2] == ["faster", "slower"]
    assert ("a", {"class": "card", "href": "models/index.html"}) in Page(
        records.site / "index.html"
    ).elements


def test_the_newest_race_counts_and_a_disturbed_one_decides_nothing(records):
    records.model_race("A", {"eager": 900, "accelerate": 100})
    records.model_race("A", {"eager": 200, "accelerate": 100}, contention=0.3)
    page = page_of(records)
    assert "?2.00×" in page.text and "9.00×" not in page.text
    assert set(verdicts(page)) == {"even"}


def test_a_way_that_failed_is_named(records):
    records.model_race("A", {"eager": 200}, failed={"accelerate": "OutOfMemoryError: full"})
    assert "accelerate did not run OutOfMemoryError: full" in page_of(records).text


def test_fidelity_has_its_errors_and_a_curve_for_each_way(records):
    records.fidelity("small")
    page = page_of(records)
    assert "small, first 2 layers" in page.text and "accelerate 0.01 0.02" in page.text
    assert [tag for tag, _ in page.elements].count("polyline") == 3


@pytest.mark.parametrize(
    "damage",
    [
        {"layers": "two"},
        {"losses": {"eager": [1.0], "accelerate": [math.nan]}},
        {"losses": {"eager": [1.0, 2.0], "accelerate": [1.0]}},
        {"version": 2},
    ],
)
def test_a_damaged_record_is_named(records, damage):
    records.fidelity("small", **damage)
    with pytest.raises(UsageError, match=r"fidelity\.ndjson, line 1"):
        page_of(records)


def test_other_files_of_that_suffix_are_left_alone_and_the_page_goes_with_its_records(records):
    records.add("kernel", 10)
    records.fidelity("small")
    assert page_of(records).path.exists()
    records.path.with_name("fidelity.ndjson").write_text('{"some": "log"}\n')
    assert build([records.path.parent], records.site, "A board").records == 1
    assert not (records.site / "models/index.html").exists()
