"""The options of the commands that can spread their work over many cards."""

from typing import Annotated

from typer import Option

Executor = Annotated[
    str, Option(metavar="local|ray", help="Use each GPU of this machine, or of a Ray cluster.")
]
Address = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The Ray cluster. The default is to start one.")
]
