"""Hardware counters from Nsight Compute, where the driver allows them."""

import csv
from typing import Any

from speedtrap.core.case import Case
from speedtrap.core.errors import Unavailable
from speedtrap.core.op import Op
from speedtrap.formats.spec import KernelSpec
from speedtrap.runner import nvidia_tools

METRICS = {
    "gpu__time_duration.sum": "time_ns",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": "compute_percent",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": "dram_percent",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": "tensor_percent",
    "lts__t_sector_hit_rate.pct": "l2_hit_percent",
    "sm__warps_active.avg.pct_of_peak_sustained_active": "occupancy_percent",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": "bank_conflicts",
    "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum": "local_sectors_stored",
}
_MOST_LAUNCHES = 16


def read_counters(log: str) -> list[dict[str, Any]]:
    """One for each launch, from ncu's CSV among whatever else was printed."""
    launches: dict[str, dict[str, Any]] = {}
    for row in csv.DictReader(line for line in log.splitlines() if line.startswith('"')):
        if name := METRICS.get(row.get("Metric Name", "")):
            launch = launches.setdefault(row["ID"], {"name": row["Kernel Name"]})
            figure = row["Metric Value"].replace(",", "")
            launch[name] = float(figure) if figure[:1].isdigit() else None
    if not launches:
        complaints = (line for line in log.splitlines() if "ERR" in line or "WARNING" in line)
        raise Unavailable(next(complaints, "ncu saw no launch").removeprefix("==ERROR== "))
    return list(launches.values())


def counters(spec: KernelSpec, op: Op, case: Case, timeout: float) -> list[dict[str, Any]]:
    """The card's clocks are left as they are."""
    command = ["ncu", "--csv", "--print-units", "base", "--clock-control", "none"]
    command += ["--profile-from-start", "off", "--launch-count", str(_MOST_LAUNCHES)]
    command += ["--metrics", ",".join(METRICS)]
    return read_counters(nvidia_tools.run_under(command, spec, op, [case], timeout, warm_up=True))
