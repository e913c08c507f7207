"""`speedtrap check`"""

from typing import Annotated

import typer

from speedtrap.cli import options as o

_EXIT_STATUS = {"pass": 0, "fail": 1, "unjudged": 3}


def command(
    kernel: Annotated[str, typer.Argument(help="A name from `speedtrap list`, or a file.")],
    op: Annotated[str | None, typer.Option(help="The op, where the name does not tell.")] = None,
    device: o.Device = None,
    shape: o.Shape = None,
    shapes: o.Shapes = None,
    suite: o.Suite = None,
    dtype: o.Dtype = None,
    precision: o.Precision = None,
    seed: o.Seed = 0,
    timeout: o.Timeout = 120,
    out: o.Out = None,
    as_json: o.Json = False,
) -> None:
    """Say whether a kernel is right."""
    from speedtrap.runner import zygote

    zygote.start()
    from speedtrap.cli import output
    from speedtrap.workflows.check import check

    with output.progress_bar() as progress:
        result = check(
            kernel,
            op=op,
            device=device,
            shape=shape,
            shapes=shapes,
            suite=suite,
            dtype=dtype,
            precision=precision,
            seed=seed,
            timeout=timeout,
            out=out,
            progress=progress,
        )
    if as_json:
        output.show_json(result.to_json())
    else:
        summary = (
            f" {result.kernel} ({result.op} on {result.device}, precision class "
            f"{result.precision}): {result.passed} of {result.cases} cases passed"
        )
        if result:
            summary += f", using at most {result.allowance_used:.0%} of the allowed error"
        verdict = output.plain(result.verdict, output.VERDICT_STYLES[result.verdict])
        output.show(verdict + output.plain(summary))
        output.show_findings(result.findings)
    raise typer.Exit(_EXIT_STATUS[result.verdict])
