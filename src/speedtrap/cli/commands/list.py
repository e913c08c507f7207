"""`speedtrap list`"""

from speedtrap.cli import options as o


def command(op: o.OpName = None, as_json: o.Json = False) -> None:
    """List the kernels, and whether each can run here."""
    from speedtrap.cli.output import show_json, show_table
    from speedtrap.workflows.survey import kernel_rows

    rows = kernel_rows(op)
    if as_json:
        for row in rows:
            show_json(row)
        return
    cells = (
        [
            *(row["op"], row["kernel"], row["language"], " ".join(row["dtypes"]), row["precision"]),
            "yes" if row["available"] else f"no: {row['reason']}",
            "Baseline: " * row["baseline"] + row["description"],
        ]
        for row in rows
    )
    show_table(["op", "kernel", "language", "dtypes", "precision", "runs here", "what"], cells)
