"""Shows the records of one race as a table."""

from collections.abc import Sequence

from speedtrap.cli.output import plain, show, show_findings, show_table
from speedtrap.core.record import Record
from speedtrap.workflows.reports import WORD_COLUMNS, race_rows, race_title


def show_race(records: Sequence[Record], by_language: bool = False) -> None:
    show(plain(race_title(records[0]), "bold"))
    rows = race_rows(records, by_language)
    numbers = [header for header in rows[0] if header not in WORD_COLUMNS]
    show_table([*rows[0]], ([plain(*cell) for cell in row.values()] for row in rows), numbers)
    for record in records:
        show_findings(record.findings, f"{record.kernel}: ")
    show("")
