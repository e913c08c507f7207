"""`speedtrap doctor`"""

from speedtrap.cli import options as o


def command(as_json: o.Json = False) -> None:
    """Show the devices and toolchains here, and how to get what is missing."""
    from speedtrap.cli.output import show_json, show_table
    from speedtrap.workflows.survey import machine_rows

    rows = machine_rows()
    if as_json:
        for row in rows:
            show_json(row)
        return
    cells = ([row["part"], row["found"] or f"missing: {row['remedy']}"] for row in rows)
    show_table(["part", "state"], cells)
