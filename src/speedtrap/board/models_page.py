"""What the page of whole models shows."""

from typing import Any

from speedtrap.board.chart import Axis, Chart
from speedtrap.board.figures import Versus
from speedtrap.records.models import OURS, Fidelity, ModelRace, ModelRecords
from speedtrap.timing.stats import outcome

URL = "models/index.html"


def against_rival(race: ModelRace, way: str = OURS) -> Versus | None:
    if not (lead := race.lead(way)) or not race.rival:
        return None
    device = "cpu" if race.machine.get("device") == "cpu" else "cuda"
    called = outcome(lead, device, int(race.method.get("repeat", 0)))
    rival_us = race.ways[race.rival].time_us.median
    return Versus(lead, "inconclusive" if race.disturbed else called, rival_us, False)


def _loss_chart(record: Fidelity) -> Chart:
    curves = record.losses
    x = Axis("Step", [len(curves[OURS])], whole=True)
    y = Axis("Loss", [loss for curve in curves.values() for loss in curve])
    chart = Chart("Training", "the same batches in each way", x, y)
    for index, (way, curve) in enumerate(sorted(curves.items(), key=lambda it: it[0] == OURS)):
        style = "s0" if way == OURS else f"s{1 + index % 5}"
        chart.line(style, enumerate(curve, 1))
        chart.legend.append((style, way))
    return chart


def context(records: ModelRecords) -> dict[str, Any]:
    return {
        "races": records.races,
        "fidelity": [(it, _loss_chart(it)) for it in records.fidelity],
        "against_rival": against_rival,
    }
