"""Invented records for the board's tests, and a way to read the pages without a browser."""

import itertools
import json
import re
from dataclasses import asdict
from html.parser import HTMLParser

from speedtrap.board.gather import gather
from speedtrap.board.reading import read_results
from speedtrap.board.site import build
from speedtrap.core.case import Case
from speedtrap.core.record import Finding, Interval, Record
from speedtrap.records.blobs import Blobs

HOSTILE = "<img src=x onerror=alert(1)></script><script>alert(2)</script>\"'{{7*7}}&amp;"


def around(median, spread=0.01):
    return Interval(median, median * (1 - spread), median * (1 + spread))


class Records:
    """A record file in the making. Each record is newer than the one before."""

    def __init__(self, folder):
        self.path = folder / "records.jsonl"
        self.site = folder / "site"
        self._blobs = Blobs(self.path)
        self._clock = itertools.count()

    def blob(self, text):
        return self._blobs.put(text if isinstance(text, bytes) else text.encode())

    def add(self, kernel, time=None, *, size=1024, dtype="bf16", card="Card A", **fields):
        """`time` is a median or an Interval; `fails` is the kind of an error; `code` its source."""
        tick, failure = next(self._clock), fields.pop("fails", None)
        code = fields.pop("code", f"def matmul(a, b):\n    return a @ b  # {kernel}\n")
        time = around(time) if isinstance(time, int | float) else time
        usual = {
            "op": "matmul",
            "language": "python",
            "baseline": False,
            "case": Case(dict.fromkeys("mnk", size), dtype, "nn"),
            "verdict": "fail" if failure else "pass",
            "precision": "fp32",
            "findings": [Finding(failure, f"the reason for {failure}")] if failure else [],
            "max_difference": 0.00125,
            "method": {"regime": fields.pop("regime", "burst")},
            "id": f"id{tick}",
            "run": "run",
            "created": f"2026-01-01T00:00:00.{tick:06}+00:00",
            "machine": {"card": card, "device": "cuda"},
            "source": {"kernel.py": self.blob(code)} if code else {},
            "problem": {"ops/matmul/op.py": self.blob("the reference")},
        }
        if time:
            usual["tflops"] = 2 * size**3 / time.median / 1e6
            usual["gbps"] = 6 * size**2 / time.median / 1e3
            usual["roofline"] = {"share": 0.5, "peak_tflops": 989.4, "peak_gbps": 3350}
        record = Record(kernel=kernel, time_us=time, **usual | fields)
        with self.path.open("a") as file:
            print(json.dumps(record.to_json()), file=file)

    def race(self, times, native=100.0, compiled=80.0, parents=None, **fields):
        baselines = {"torch": native, "torch_compile": compiled}
        for name, time in (baselines | times).items():
            speedup = {it: around(baselines[it] / time) for it in baselines if it != name}
            own = {"baseline": name in baselines, "parent": (parents or {}).get(name)}
            own |= {"language": "pytorch", "author": "PyTorch"} if name in baselines else {}
            self.add(name, time, speedup=speedup, **fields | own)

    def attempt(self, number, parent, speed=None, *, final=False, name="search", **fields):
        trial = {"id": "e1", "name": name, "attempt": number, "parent_attempt": parent}
        trial |= {"proposer": "a test", "prompt": self.blob(f"prompt {number}"), "reply": None}
        fields.setdefault("code", f"BLOCK = {number}\nWARPS = 4\n")
        self.add(
            f"attempt_{number}",
            100 / speed if speed else None,
            speedup={"torch": around(speed)} if speed else {},
            parent=None if parent is None else f"attempt_{parent}",
            extra={"experiment": trial | {"final": final}},
            **{"model": "made-up-model", "temperature": 0.0} | fields,
        )

    def model_race(self, name, times, contention=0.0, **fields):
        """`times` has the median of each way."""
        scene = {"model": name, "layers": 4, "kind": "training", "batch": 2, "tokens": 2048}
        scene |= {"graph": False, "vocabulary": 32000, "keep_logits": True}
        ways = {
            way: {
                "time_us": asdict(around(time)),
                "speedup": {it: asdict(around(times[it] / time)) for it in times if it != way},
                "peak_bytes": 3 << 30,
                "relative_difference": 0.004,
                "graph_break": None,
                "contention": contention,
            }
            for way, time in times.items()
        }
        usual = {"name": name, "scene": scene, "method": {"repeat": 10}, "weight_bytes": 1 << 30}
        self._add_model_record("models", usual | {"ways": ways, "failed": {}} | fields)

    def fidelity(self, model, **fields):
        errors = {"eager": 0.02, "accelerate": 0.01}
        offsets = {"eager": 0.0, "accelerate": 0.125, "float32": 0.5}
        usual = {
            "model": model,
            "layers": 2,
            "all_layers": False,
            "vocabulary": 1000,
            "errors": {way: {"logits": it, "gradients": 2 * it} for way, it in errors.items()},
            "losses": {way: [8 / n + it for n in range(1, 9)] for way, it in offsets.items()},
        }
        self._add_model_record("fidelity", usual | fields)

    def _add_model_record(self, file, fields):
        machine = {"card": "Card A", "versions": {"torch": "2", "transformers": "5"}}
        usual = {"version": 1, "created": f"2026-01-01T{next(self._clock):06}", "machine": machine}
        with self.path.with_name(f"{file}.ndjson").open("a") as out:
            print(json.dumps(usual | fields), file=out)

    def problems(self):
        return gather(read_results([self.path]))

    def contests(self):
        return [it for p in self.problems() for own in p.cards.values() for it in own]

    def ranks(self):
        """For each ranking, its kernels' names and ranks."""
        rankings = (it for contest in self.contests() for it in contest.rankings.values())
        return [[(entry.kernel.name, entry.rank) for entry in it] for it in rankings]

    def build(self):
        return build([self.path, *self.path.parent.glob("*.ndjson")], self.site, "A board")

    def page(self, folder, name):
        return find_page(self.site, folder, name)


def find_page(site, folder, name):
    (path,) = (site / folder).glob(f"{name}-{'?' * 12}.html")
    return Page(path)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.path, self.elements, self._texts = path, [], []
        self.feed(path.read_text())
        self.raw_text = "".join(self._texts)
        self.text = re.sub(r"\s+", " ", " ".join(self._texts))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._texts.append(data)

    def downloads(self):
        """The path of each file offered, by the name that it is saved under."""
        offers = (attrs for _, attrs in self.elements if "download" in attrs)
        return {it["download"]: (self.path.parent / it["href"]).resolve() for it in offers}


def fill(records):
    """A little of everything."""
    ladder = {"tiled": "naive", "piped": "tiled", "tuned": "piped"}
    for size, scale in ((1024, 0.09), (2048, 0.3), (4096, 2.0), (8192, 16.0)):
        times = {"naive": 400, "tiled": 190, "piped": 100.5, "tuned": 92}
        scaled = {name: time * scale for name, time in times.items()}
        records.race(scaled, 100 * scale, 104 * scale, ladder, size=size, language="cuda")
    records.add("sloppy", 1400, size=8192, precision="fp16-accumulate", parent="tuned")
    records.add("broken", fails="mismatch", size=8192)
    records.race({"other_card": 50}, card="Card B", dtype="fp16", language="triton")
    for level, task, name, time in [("1", "10", "relu", 200), ("1", "2", "gelu", 50)]:
        outside = {"op": name, "level": level, "task": task, "dtype": "fp32"}
        records.race({f"my_{name}": time}, problem={"p.py": records.blob(name)}, **outside)
    records.attempt(0, None, 0.5)
    records.attempt(1, 0, fails="build")
    records.attempt(2, 0, 0.8)
    records.attempt(3, 2, 0.7)
    records.attempt(4, 2, fails="no-source", code=None)
    records.attempt(5, 2, 1.3)
    records.attempt(5, 2, 1.2, final=True)
    times = {"eager": 41000, "compile": 33000, "accelerate": 30000, "accelerate+compile": 31000}
    records.model_race("Made-up-8B", times, failed={"liger": "ImportError: no liger_kernel"})
    records.fidelity("made/up")


def fill_hostile(records):
    """Markup in every field that a user can set."""
    text = dict.fromkeys(("op", "level", "task", "language", "author", "description"), HOSTILE)
    text |= dict.fromkeys(("card", "dtype", "command", "regime", "precision", "run"), HOSTILE)
    page = records.blob(HOSTILE)
    text["problem"] = {"../../x.html": page}
    text["profile"] = {HOSTILE: [{HOSTILE: HOSTILE}], "files": {"trace.svg": page}}
    records.add(HOSTILE, 10, source={HOSTILE: page, f"{HOSTILE}.h": page}, **text)
    records.add("child", 9, code=f"x = 1\n{HOSTILE}", parent=HOSTILE, model=HOSTILE, **text)
    records.add(
        "failed", verdict="fail", findings=[Finding(HOSTILE, HOSTILE, case=HOSTILE)], **text
    )
    records.attempt(0, None, 2.0, name=HOSTILE, model=HOSTILE, **text)
    machine = {"card": HOSTILE, "versions": {"torch": HOSTILE}}
    records.model_race(HOSTILE, {"eager": 2, HOSTILE: 1}, failed={"x": HOSTILE}, machine=machine)
    records.fidelity(HOSTILE, machine=machine)
