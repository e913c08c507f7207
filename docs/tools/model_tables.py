"""The tables of whole models, made from results/published/*.ndjson."""

from collections.abc import Iterator
from contextlib import suppress

from published import Published, interval, short_card
from races import NotMeasured
from tables import table

from speedtrap.records.models import (
    BOTH,
    COMPILE,
    EAGER,
    LIGER,
    OURS,
    ModelRace,
    read_model_records,
)

_NAMES = {EAGER: "eager", COMPILE: "torch.compile"}


def _milliseconds(race: ModelRace, way: str) -> str:
    if way not in race.ways:
        return "failed" if way in race.failed else ""
    return f"{race.ways[way].time_us.median / 1e3:.2f}" + "†" * bool(race.ways[way].graph_break)


def _gibibytes(race: ModelRace, way: str) -> str:
    peak = race.ways[way].peak_bytes if way in race.ways else None
    return "" if peak is None else f"{peak / 2**30:.2f}"


def _setting(machine: dict) -> str:
    versions = machine["versions"]
    return (
        f"{machine['card']}, PyTorch {versions['torch']}, transformers {versions['transformers']}"
    )


class ModelTables(Published):
    def _races(self) -> list[ModelRace]:
        return read_model_records([self._file("models.ndjson")]).races

    def headline_rows(self) -> Iterator[list[str]]:
        with suppress(NotMeasured):
            for race in self._races():
                lead, figures = race.lead(), ["failed", ""]
                if lead:
                    figures = [f"**{lead.median:.2f}×**", f"{lead.low:.2f}–{lead.high:.2f}"]
                if race.disturbed:
                    figures = ["disturbed", ""]
                rivals = ", ".join(name for way, name in _NAMES.items() if way in race.ways)
                yield [str(race.scene), rivals, *figures, short_card(race.machine)]

    def model_times(self) -> str:
        races, ways = self._races(), (EAGER, COMPILE, LIGER, OURS, BOTH)
        rows = [
            [
                *(str(race.scene), *(_milliseconds(race, way) for way in ways)),
                "disturbed" if race.disturbed else interval(race.lead()),
            ]
            for race in races
        ]
        head = ["Scene", "Eager", "torch.compile", "Liger", "`accelerate`", "Both", "Speedup"]
        note = f"{_setting(races[0].machine)}, {races[0].method['repeat']} rounds."
        if any(way.graph_break for race in races for way in race.ways.values()):
            note += " † It did not compile as one graph."
        return f"{table(head, rows)}\n\n{note}"

    def model_memory(self) -> str:
        rows = [
            [str(race.scene), f"{race.weight_bytes / 2**30:.2f}"]
            + [_gibibytes(race, way) for way in (EAGER, COMPILE, LIGER, OURS)]
            for race in self._races()
            if race.scene.kind == "training"
        ]
        return table(["Scene", "Weights", "Eager", "torch.compile", "Liger", "`accelerate`"], rows)

    def fidelity(self) -> str:
        records = read_model_records([self._file("fidelity.ndjson")]).fidelity
        rows = [
            [
                *(f"{it.name}, {it.vocabulary:,} tokens in the vocabulary", name),
                *(f"{it.errors[way][of]:.2%}" for of in ("logits", "gradients")),
                f"{it.losses[way][0]:.3f} → {it.losses[way][-1]:.3f}",
                *(f"{it.gap(way, other):.4f}" for other in (EAGER, "float32")),
            ]
            for it in records
            for way, name in ((EAGER, "Eager"), (OURS, "`accelerate`"))
        ]
        head = ["Model", "Way", "Logits", "Gradients", "Loss", "From eager's", "From float32's"]
        steps = len(records[0].losses[OURS])
        return f"{table(head, rows)}\n\n{_setting(records[0].machine)}, {steps} steps."
