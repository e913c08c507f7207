"""`speedtrap evolve`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from speedtrap.cli import options as o
from speedtrap.cli.executor_options import Address, Executor

_REQUEST_OPTIONS = (
    *("device", "shape", "dtype", "layout", "set", "option", "precision", "no_library"),
    *("baseline", "repeat", "rest", "seed", "timeout", "executor", "address"),
)


def command(
    problem: Annotated[str, typer.Argument(help="An op, such as matmul, or a problem's file.")],
    base_url: Annotated[
        str | None,
        Option(metavar="URL", help="An OpenAI-compatible endpoint. There is no default."),
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="As the endpoint knows it.")] = None,
    temperature: Annotated[float | None, Option(help="1 for an endpoint, if not given.")] = None,
    api_key_env: Annotated[
        str, Option(metavar="NAME", help="The environment variable that holds the key.")
    ] = "OPENAI_API_KEY",
    proposer: Annotated[
        str | None, Option(metavar="COMMAND", help="Your own program, in place of an endpoint.")
    ] = None,
    language: Annotated[
        str | None, Option(metavar="NAME", help="python, triton, cuda, cpp or mojo.")
    ] = None,
    start: Annotated[Path | None, Option(metavar="FILE", help="A kernel to start from.")] = None,
    attempts: Annotated[int, Option(help="Stop after this many, earlier runs included.")] = 20,
    seconds: Annotated[float | None, Option(help="Stop asking after this long.")] = None,
    tokens: Annotated[int | None, Option(help="The most for all prompts and replies.")] = None,
    reply_tokens: Annotated[
        int | None,
        Option(help="The most for one reply. The default grows from 4096 as replies are cut off."),
    ] = None,
    reply_timeout: Annotated[float, Option(metavar="SECONDS", help="For one reply.")] = 600,
    retries: Annotated[int, Option(help="After a rate limit or a server's error.")] = 6,
    parallel: Annotated[
        int | None, Option(help="Attempts under way at once. The default is one a card.")
    ] = None,
    require_sandbox: Annotated[
        bool, Option("--require-sandbox", help="Run no candidate outside bubblewrap.")
    ] = False,
    device: o.Device = None,
    shape: Annotated[str | None, Option(metavar="MxNxK", help="The one that is timed.")] = None,
    dtype: Annotated[str | None, Option(metavar="fp32|fp16|bf16|fp8")] = None,
    layout: Annotated[str | None, Option(metavar="NAME", help="Such as nn or nt.")] = None,
    set: o.Set = None,
    workloads: o.Workloads = None,
    option: o.CaseOption = None,
    precision: o.Precision = None,
    no_library: o.NoLibrary = False,
    baseline: Annotated[
        list[str] | None, Option(metavar="NAME", help="For the winner's race; repeatable.")
    ] = None,
    repeat: Annotated[int, Option(help="Rounds of each race in the search.")] = 10,
    rest: Annotated[float, Option(metavar="SECONDS", help="Before each turn in it.")] = 0.01,
    seed: o.Seed = 0,
    timeout: o.Timeout = 120,
    executor: Executor = "local",
    address: Address = None,
    name: Annotated[str | None, Option(help="The experiment's name on the board.")] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="The records. Give it again to resume.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Have a model, or a program of yours, write ever faster kernels."""
    options = {name: value for name, value in locals().items() if name in _REQUEST_OPTIONS}
    from speedtrap.workflows.evolve.choice import choose_proposer
    from speedtrap.workflows.evolve.keys import Keys
    from speedtrap.workflows.evolve.limits import Limits

    keys = Keys(api_key_env)
    limits = Limits(attempts, seconds, tokens, reply_tokens, reply_timeout, retries, parallel)
    chosen = choose_proposer(base_url, proposer, model, temperature, keys, limits)
    from speedtrap.cli import evolution, output
    from speedtrap.formats.loose import is_file_name
    from speedtrap.workflows.evolve.run import evolve
    from speedtrap.workflows.request import Request

    options["problem" if is_file_name(problem) else "op"] = problem
    options["out"] = out = out or Path("results", f"evolve-{Path(problem).stem}.jsonl")
    try:
        outcome = evolve(
            Request.from_keywords(**options),
            chosen,
            keys,
            limits,
            language=language,
            name=name,
            start=start,
            require_sandbox=require_sandbox,
            say=lambda text: output.show(text, stderr=True),
            on_record=lambda record: evolution.show_attempt(record, as_json),
        )
    except BaseException:
        if out.is_file() and out.stat().st_size:
            output.show(f"All attempts so far are kept in {out}.", stderr=True)
        raise
    evolution.show_outcome(outcome, out, as_json)
    raise typer.Exit(0 if outcome.winner else 1)
