"""The command line."""

import atexit
import gc
import pkgutil
from importlib import import_module
from typing import Annotated

import typer

from speedtrap.cli import commands
from speedtrap.cli.errors import reporting_errors
from speedtrap.core import VERSION

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(import_module(f"{commands.__name__}.{_module.name}").command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"speedtrap {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Check kernels, and race them against cuBLAS and torch.compile.

    Exit status: 0 passed; 1 a kernel is wrong; 2 bad usage or input; 3 cannot be judged here.
    """


def main() -> None:
    atexit.register(gc.freeze)  # Or the interpreter spends its last moments collecting PyTorch.
    with reporting_errors():
        app(prog_name="speedtrap")
