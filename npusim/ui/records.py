"""A report as data, for `--json`."""

from typing import Any

from msgspec.structs import asdict

from npusim.trace import Trace
from npusim.trace.summary import summarise


def trace_record(trace: Trace, **verdict: object) -> dict[str, Any]:
    header, summary = trace.header, summarise(trace)
    estimate = header.estimate
    return {
        "op": header.name,
        "soc": header.chip.name,
        "cycles": trace.cycles,
        "time_us": trace.time_us,
        "estimate": estimate and {**asdict(estimate), "simulated_share": estimate.simulated_share},
        **verdict,
        "caveat": header.chip.caveat or None,
        "stand_ins": header.stand_ins,
        "assumed_cycles": trace._study.assumed_cycles,
        "tensors": header.tensors,
        "attrs": header.attrs,
        "tiling": header.tiling,
        "cache": header.cache,
        "bottleneck": summary.bottleneck,
        "busy_share": {
            f"{kind}.{pipe}": share for (kind, pipe), share in summary.busy_share.items()
        },
        "path_bytes": summary.path_bytes,
        "peak_bytes": summary.peak_bytes,
        "findings": header.findings,
        "warnings": header.warnings,
    }
