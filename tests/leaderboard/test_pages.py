"""What a visitor learns from the pages of results, ladders and plots."""

import zipfile

from leaderboard.made_up import Page, around

from speedtrap.board import front, plots


def test_a_ranking_links_to_a_page_about_its_own_case_and_card(records):
    records.race({"old": 90, "new": 70, "other": 75}, parents={"new": "old"})
    records.race({"new": 31, "rival": 30}, parents={"new": "old"}, size=512, card="Card B")
    records.build()
    (entry,) = [it for it in records.contests()[1].entries if it.kernel.name == "new"]
    text = Page(records.site / entry.url).text
    assert "Runtime 31.00 µs" in text and "70.00" not in text
    related = text.partition("Related kernels")[2]
    assert "Card B old parent not run here rival first here 30.00 µs" in related
    assert "other" not in related


def test_a_long_line_of_kernels_is_cut_to_its_fastest(records):
    names = [f"k{index}" for index in range(45)]
    parents = dict(zip(names[1:], names, strict=False))
    records.race({name: 500 - at for at, name in enumerate(names)}, parents=parents)
    records.build()
    ladder = records.page("problems", "matmul").text.partition("The ladder")[2]
    assert "k5 " in ladder and "over k4" in ladder and "k3 " not in ladder


def test_a_rungs_gain_is_from_one_race(records):
    parents = {"second": "first", "third": "second"}
    records.race({"first": 60, "second": 40}, parents=parents)
    records.race({"second": 30}, parents=parents, run="on a cooler day")
    records.race({"third": 20}, parents=parents, run="another")
    records.build()
    ladder = records.page("problems", "matmul").text.partition("The ladder")[2]
    assert "1.50×" in ladder and "2.00×" not in ladder and "never raced with second" in ladder


def test_changes_hold_macros_and_added_and_removed_files(records):
    def files(**texts):
        return {"ops/rung.cu": records.blob("same")} | {
            name: records.blob(text) for name, text in texts.items()
        }

    records.add("old", 20, source=files(gone="was here"), extra={"macros": {"STAGES": "2"}})
    new = {"source": files(fresh="is new"), "extra": {"macros": {"STAGES": "4"}}}
    records.add("new", 10, parent="old", **new)
    records.build()
    text = records.page("kernels", "new").text
    assert "-#define STAGES 2 +#define STAGES 4" in text
    assert "fresh (added) +1 −0" in text and "gone (removed) +0 −1" in text


def test_all_source_files_come_in_one_archive_that_stays_in_its_folder(records):
    source = {"k.cu": "kernel", "lib/a.cuh": "part", "../../up.h": "far"}
    records.add("mine", 10, source={name: records.blob(it) for name, it in source.items()})
    records.build()
    with zipfile.ZipFile(records.page("kernels", "mine").downloads()["mine.zip"]) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    assert found == {"k.cu": b"kernel", "lib/a.cuh": b"part", "up.h": b"far"}


def test_the_fastest_other_baseline_stands_in_for_native_pytorch(records):
    records.add("mine", 10, speedup={"slow_library": around(3.0), "library": around(1.2)})
    records.build()
    assert "1.20× over library" in records.page("problems", "matmul").text
    (row,) = front.rows(records.problems())
    assert row["views"][0][2]["native"] == (1.2, 1, "faster", ["library"])


def test_a_plot_says_what_it_leaves_out(records):
    records.race({"only": 50})
    assert [it.left_out for _, own in plots.plots(records.contests()) for it in own] == ["", ""]
    records.race({f"k{index}": 10 + index for index in range(9)})
    records.build()
    assert "Shows 8 of 12 ranked results" in records.page("problems", "matmul").text


def test_a_kernel_leads_to_the_result_that_has_its_profile(records):
    records.race({"mine": 50}, size=2048)
    records.add("mine", 9, profile={"launches": [{"name": "its_launch"}]})
    records.build()
    page = records.page("kernels", "mine")
    assert "its_launch" not in page.text and "Profiled on 1024" in page.text
    at = page.elements.index(("p", {"class": "note", "id": "profiles"}))
    assert "its_launch" in (page.path.parent / page.elements[at + 1][1]["href"]).read_text()
