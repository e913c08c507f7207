"""Shape files coming in; tables going out; runs that are resumed."""

import csv
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import speedtrap
from speedtrap.core.errors import UsageError
from speedtrap.formats.shapes import parse_shape, read_shapes
from speedtrap.ops.registry import get_op
from speedtrap.records.store import read_records
from speedtrap.workflows.export import export
from speedtrap.workflows.profile import profile

FORMAT_1 = Path(__file__).parents[1] / "frame/format_1/records.jsonl"
MATMUL = get_op("matmul")
QUICK = {"kernel": "torch", "baseline": "none", "device": "cpu", "repeat": 2, "rest": 0}


@pytest.mark.filterwarnings("ignore:.*ignores these columns")
@given(
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    order=st.permutations(range(6)),
    number=st.sampled_from(["4096", '"4,096"', "4096.0", " 4096 ", "4 096", "4.096E+03"]),
    dtype=st.sampled_from(["bf16", "bfloat16", "torch.bfloat16", "BF16"]),
    title=st.sampled_from(["", "Shapes, as of May", "sep=;"]),
)
def test_a_shape_file_reads_the_same_however_it_was_saved(
    tmp_path_factory, delimiter, encoding, ending, order, number, dtype, title
):
    table = [
        ["Name", " M", "n ", "K", "DType", "note"],
        [""] * 6,
        ["café", number, "8", "16", dtype, "x"],
    ]
    lines = [title, *(delimiter.join(row[at] for at in order) for row in table), ""]
    path = tmp_path_factory.mktemp("shapes") / "shapes.csv"
    path.write_bytes(ending.join(lines).encode(encoding))
    (case,) = read_shapes(MATMUL, path, "fp32")
    assert (case, case.name) == (MATMUL.case((4096, 8, 16), "bf16"), "café")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("names", [["naïve €"], ["ÿ", "ÿ"], ["é", "é", "Ölçü", "a", "µs"]])
@pytest.mark.parametrize("end", ["", "\n"])
def test_a_short_table_with_rare_letters_keeps_them(tmp_path, encoding, names, end):
    rows = [f"{name};{at + 1};1;1" for at, name in enumerate(names)]
    (path := tmp_path / "s.csv").write_bytes(
        ("\r".join(["name;m;n;k", *rows]) + end).encode(encoding)
    )
    assert [case.name for case in read_shapes(MATMUL, path, "fp32")] == names


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("m,n,k\n4,096,8,8", "line 2: 4 cells"),
        ("m,n,k,name\n4,096,8,8", "line 2: .*096"),
        ("m;n;k\n\n4.096;8;8", "line 3: .*may or may not mean 4096"),
        ("m,n,k\n-1,8,8", "line 2: m must be a whole number"),
        ("m,n,k\n1.5,8,8", "line 2: m must be a whole number"),
        ("m,n,k\n1.31E+05,8,8", "line 2: .*lost digits"),
        ("name,m,n,k\na,1,1,1\nTotal,1,1,1", "line 3: 'Total' looks like a summary"),
        ("m,n,k,M\n1,2,3,4", "line 1: two columns"),
        ("m,n,k,bs,batch size\n1,2,3,4,5", "line 1: two columns give batch: bs and batch size"),
        ("m,n,k,type\n1,2,3,fp16\n1,2,3,int4", "line 3: .*int4"),
        ("title\nm,n\n1,2", "line 2: the header has no column k"),
        ("m,n,k\n" + "1,1,1\n" * 10_001, "limit of 10,000"),
        ('m,n,k,name\n8,8,8,"5 inch\n9,9,9,next', "line 2: a quote is opened"),
        ('m,n,k,name\n8,8,8,"5 inch\n' + "9,9,9,next\n" * 20_000, "line 2: .*quote"),
        ("name,m,n,k,note\na,16,384,8,8,", "line 2: .*needs quotes"),
        ("m,n,k\n" + "1,1,1\n" * 2_000_000, "limit of 10,000"),
        ("m,n,k\n" + " " * (16 << 20), "limit of 16 MiB"),
    ],
    ids=range(17),
)
def test_an_ambiguous_file_names_the_line_and_the_cause(tmp_path, text, words):
    (tmp_path / "shapes.csv").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_shapes(MATMUL, tmp_path / "shapes.csv", "fp32")


@pytest.mark.filterwarnings("ignore:.*ignores these columns")
@pytest.mark.parametrize(
    "text",
    [
        "name,m,n,k\n#b,4,5,6\n  #c,4,5,6\na,4096,8,16\n",
        "#,m,n,k\n1,4096,8,16\n",
        "# m,n,k\n4.096000000000000000e+03,8.000000000000000000e+00,1.600000000000000000e+01\n",
        "# m, n, k are sizes\n# m,n,k\nn,k,m\n# 1,1,1\n8,16,4096\n",
        "| m | n | k |\n|---|:-:|--:|\n| 4,096 | 8 | 16 |\n",
        ",m,n,k,batch\n0,4096.0,8.0,16.0,\n",
        'm,n,k,note\n4096,8,16,"two\nlines",\n',
    ],
    ids=["commented-out", "numbered", "numpy", "comments", "markdown", "pandas", "excel"],
)
def test_tables_as_other_programs_write_them(tmp_path, text):
    (tmp_path / "shapes.csv").write_text(text)
    assert read_shapes(MATMUL, tmp_path / "shapes.csv", "fp32") == [
        MATMUL.case((4096, 8, 16), "fp32")
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "header", ["M,N,K,data_type,batch_size", "m,n,k,Data Type,B", "#m,n,k,precision,batchCount,"]
)
def test_columns_go_by_their_usual_names(tmp_path, header):
    (tmp_path / "shapes.csv").write_text(f"{header}\n4,5,6,bfloat16,3")
    (case,) = read_shapes(MATMUL, tmp_path / "shapes.csv", "fp32")
    assert case == MATMUL.case((4, 5, 6), "bf16", options={"batch": 3})


def test_every_column_that_is_ignored_is_named(tmp_path):
    (tmp_path / "shapes.csv").write_text("m,n,k,,type,transA,batch,bs\n4,5,6,x,decode,T,2,9")
    with pytest.warns(match="columns: number 4, 'type', 'transA', 'bs'$"):
        (case,) = read_shapes(MATMUL, tmp_path / "shapes.csv", "fp32")
    assert case == MATMUL.case((4, 5, 6), "fp32", options={"batch": 2})


def test_a_count_is_spelt_as_freely_as_a_size(tmp_path):
    (tmp_path / "shapes.csv").write_text('m,n,k,batch\n8,8,8,2.0\n8,8,8,"1,024"')
    cases = read_shapes(MATMUL, tmp_path / "shapes.csv", "fp32")
    assert [it.options["batch"] for it in cases] == [2, 1024]


def test_a_comma_that_groups_digits_never_parts_a_shape():
    assert parse_shape(get_op("add"), "4,096") == [4096]
    with pytest.raises(UsageError, match="part sizes with x"):
        parse_shape(MATMUL, "4,096,8")


@pytest.mark.parametrize(
    "text", ["1024x8x16", "1024X8X16", "1,024 × 8 × 16", "1024,8,16", "(1024, 8, 16)"]
)
def test_a_shape_has_several_spellings(text):
    assert parse_shape(MATMUL, text) == [1024, 8, 16]


def test_names_stay_text_in_tables(tmp_path):
    (tmp_path / "shapes.csv").write_text("name,m,n,k\n=1+1,8,8,8\na|<b>,9,8,8\nb;=1,7,8,8")
    records = speedtrap.bench(shapes=tmp_path / "shapes.csv", **QUICK)
    for name in ("out.csv", "out.md"):
        export(records, tmp_path / name)
    rows = [*csv.DictReader((tmp_path / "out.csv").read_text().splitlines())]
    assert [it["name"] for it in rows] == ["'=1+1", "a|<b>", "b;=1"]
    assert '"b;=1"' in (tmp_path / "out.csv").read_text()
    assert float(rows[0]["median_us"]) == pytest.approx(records[0].time_us.median, rel=1e-5)
    assert r"| a\|\<b\> |" in (tmp_path / "out.md").read_text()


@pytest.mark.parametrize("name", ["table.csv", "table.md"])
def test_an_export_replaces_an_earlier_export_and_nothing_else(tmp_path, name):
    records, path = [*read_records(FORMAT_1)], tmp_path / name
    path.touch()
    export(records, path)
    export(records[:1], path)
    ours = path.read_text("utf-8-sig")
    assert len(ours.splitlines()) <= 3
    added = f"{ours}\nMy notes" if name.endswith("md") else ours.replace("\n", ",mine\n")
    for text in ("m,n,k\n8,8,8\n", "# My project\n", "| a | b |\n|---|---|\n", added):
        path.write_text(text)
        with pytest.raises(UsageError, match="is not an earlier export"):
            export(records, path)
        assert path.read_text() == text


def test_a_trace_does_not_replace_the_kernel(kernel_file):
    file = kernel_file("matmul = torch.mm")
    with pytest.raises(UsageError, match="is not an earlier trace"):
        profile(file, trace=file, shape="8", device="cpu")


def test_a_resumed_run_races_only_what_is_missing_or_changed(kernel_file, tmp_path):
    out = tmp_path / "records.jsonl"
    options = QUICK | {"kernel": kernel_file("matmul = torch.mm"), "out": out, "resume": True}
    (first,) = speedtrap.bench(shape=["8"], **options)
    kept, added = speedtrap.bench(shape=["8", "9"], **options)
    assert [it.id for it in read_records(out)] == [first.id, added.id] == [kept.id, added.id]
    assert speedtrap.bench(shape=["8"], no_library=True, **options)[0].verdict == "fail"
    assert speedtrap.bench(shape=["8"], regime="chained", **options)[0].id != first.id
    kernel_file("matmul = torch.matmul")
    assert speedtrap.bench(shape=["8"], **options)[0].id != first.id


def test_the_command_of_a_record_repeats_its_options():
    (record,) = speedtrap.bench("linear", shape="8", option="activation=relu", **QUICK)
    assert record.case.options["activation"] == "relu"
    assert "--option activation=relu" in record.command
