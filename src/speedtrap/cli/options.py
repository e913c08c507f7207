"""Options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

OpName = Annotated[str | None, Argument(metavar="[OP]", help="An op, such as matmul.")]
Device = Annotated[
    str | None, Option(metavar="cpu|cuda", help="The default is the GPU, if there is one.")
]
Shape = Annotated[list[str] | None, Option(metavar="MxNxK", help="A shape; repeatable.")]
Shapes = Annotated[Path | None, Option(metavar="FILE", help="A CSV file of shapes.")]
Suite = Annotated[
    list[str] | None, Option(metavar="NAME", help="A suite, such as prefill; repeatable.")
]
Dtype = Annotated[list[str] | None, Option(metavar="fp32|fp16|bf16|fp8", help="Repeatable.")]
Layout = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="How inputs lie in memory, such as nn or nt; repeatable."),
]
Precision = Annotated[
    str | None,
    Option(metavar="CLASS", help="What a file declares: fp32, tf32, bf16 or fp16-accumulate."),
]
Inputs = Annotated[
    str,
    Option(
        metavar="all|given", help="Judge on stronger values too, or on the problem's own alone."
    ),
]
Regime = Annotated[
    str,
    Option(
        metavar="burst|chained|sustained",
        help="A few calls that do not overlap; the same back to back; or a card kept hot.",
    ),
]
Repeat = Annotated[int | None, Option(help="Rounds: 30, or 8 when sustained.")]
Rest = Annotated[
    float | None, Option(metavar="SECONDS", help="Before each turn: 0.025, or 0 when sustained.")
]
Processes = Annotated[int, Option(help="Repeat each race in this many fresh processes.")]
Seed = Annotated[int, Option(help="Fixes the inputs and the order of turns.")]
Timeout = Annotated[
    float, Option(metavar="SECONDS", help="For any one step of a kernel, its build included.")
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Append records to this file.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
OpOption = Annotated[str | None, Option("--op", help="The op, where the name does not tell.")]
Problem = Annotated[
    Path | None,
    Option(metavar="FILE", help="A file that defines PROBLEM, or a problem of a known benchmark."),
]
Workloads = Annotated[
    Path | None, Option(metavar="FILE", help="Of a definition in JSON, if they are not beside it.")
]
Backward = Annotated[bool, Option("--backward", help="The gradients too, and apart.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a size of the problem; repeatable."),
]
CaseOption = Annotated[
    list[str] | None,
    Option("--option", metavar="NAME=VALUE", help="Such as activation=gelu; repeatable."),
]
FromModel = Annotated[
    Path | None, Option(metavar="FILE", help="Shapes from a Hugging Face config.json.")
]
NoLibrary = Annotated[
    bool, Option("--no-library", help="Fail a kernel that calls cuBLAS or PyTorch's operators.")
]
Export = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Also write the results to a .csv or .md file; repeatable."),
]


def for_workflow(arguments: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """A command's `locals()`, less those that only it uses, as the keywords of its workflow."""
    return {name: value for name, value in arguments.items() if name not in ("as_json", *own)}
