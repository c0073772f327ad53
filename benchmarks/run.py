#!/usr/bin/env python3
"""Runs hetc and its peers side by side, checks both against f64, and prints the tables of docs/performance.md.

It needs NumPy, gcc for `cpu`, and PyTorch and nvcc for `cuda`.
The exit status is 1 if a row fails or gives a wrong answer.
"""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

from hetc import Hetc, OnCuda
from peers import OpenMp, Peer, Torch
from workloads import Workload, relative_error, workloads

# Each device, and the target that it runs.
DEVICES = {"cuda": "ptx", "vulkan": "spirv", "opencl": "opencl", "cpu": "cpu"}
# The most relative error that a long sum may have. A peer's few f32 accumulators drift far on 2^28 terms.
HETC_ERROR_CAP = 1e-4
PEER_ERROR_CAP = 0.1


@dataclass
class Row:
    name: str
    failure: str | None = None


@dataclass(kw_only=True)
class Comparison(Row):
    device: str
    must: float
    goal: float
    peer: str | None = None
    hetc_seconds: float | None = None
    peer_seconds: float | None = None
    ratio: float | None = None
    hetc_error: float | None = None
    peer_error: float | None = None


@dataclass(kw_only=True)
class Overhead(Row):
    unit: str
    limit: float
    value: float | None = None


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        hetc = Hetc(options.hetc.resolve(), folder)
        hardware = hetc.devices()
        devices = options.device or [device for device in DEVICES if device in hardware and "cuda" in hardware] or ["cpu"]
        if missing := set(devices) - set(hardware):
            sys.exit(f"hetc finds no {missing.pop()} device here")
        overheads = list(measure_overheads(hetc, devices, options.filter, options.shrink))
        rows: list[Row] = [*overheads]
        for device in devices:
            peer = partial(open_peer, device, hetc)
            chosen = [
                workload for workload in workloads(device, options.shrink) if options.filter.search(workload.name)
            ]
            comparisons = [compare(hetc, peer, workload, device) for workload in chosen]
            print_comparisons(f"`{device}`: {hardware[device]}", comparisons)
            rows += comparisons
            if options.json:
                report = {"version": 1, "hardware": hardware, "rows": [asdict(row) for row in rows]}
                options.json.write_text(json.dumps(report, indent=2) + "\n")
    print_overheads(overheads)
    if not rows:
        sys.exit("no row matches the filter")
    return int(any(row.failure for row in rows))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    built = Path(__file__).resolve().parents[1] / "target/release/hetc"
    parser.add_argument("--hetc", type=Path, default=built, help="the binary (default: the release build)")
    parser.add_argument("--device", action="append", choices=DEVICES, help="may repeat (default: all here)")
    parser.add_argument("--filter", type=re.compile, default="", metavar="REGEX", help="only rows whose names match")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    shrinks = [2**power for power in range(9)]
    parser.add_argument("--shrink", type=int, choices=shrinks, default=1, help="divide the sizes, for a quick check")
    options = parser.parse_args()
    if not options.hetc.is_file():
        parser.error(f"{options.hetc} does not exist: build it, or name it with --hetc")
    return options


@cache
def open_peer(device: str, hetc: Hetc) -> Peer:
    match device:
        case "cuda":
            return Torch(hetc.folder)
        case "cpu":
            return OpenMp(hetc.folder)
        case _:
            return OnCuda(hetc)


@contextmanager
def recording_failure(row: Row) -> Iterator[None]:
    """Keeps one row's failure, of whatever kind, from losing the others."""
    try:
        yield
    except Exception as error:  # noqa: BLE001
        row.failure = f"{type(error).__name__}: {error}"
    print(row, file=sys.stderr, flush=True)


def compare(hetc: Hetc, peer: Callable[[], Peer], workload: Workload, device: str) -> Comparison:
    row = Comparison(workload.name, device=device, must=workload.must, goal=workload.goal)
    with recording_failure(row):
        ours, expected = hetc.measure(workload, device), workload.expected()
        row.hetc_seconds, row.hetc_error = ours.seconds, relative_error(ours.result, expected)
        row.peer, theirs = peer().description, peer().measure(workload)
        row.peer_seconds, row.peer_error = theirs.seconds, relative_error(theirs.result, expected)
        for side, error, cap in [("hetc", row.hetc_error, HETC_ERROR_CAP), ("peer", row.peer_error, PEER_ERROR_CAP)]:
            if not error <= workload.error_bound(cap):
                raise ValueError(f"the {side} result is off by {error:.1e}, beyond {workload.error_bound(cap):.1e}")
        row.ratio = theirs.seconds / ours.seconds
    return row


def measure_overheads(hetc: Hetc, devices: list[str], chosen: re.Pattern[str], shrink: int) -> Iterator[Overhead]:
    figures: list[tuple[str, str, float, Callable[[], float]]] = []
    for device in devices:
        target = DEVICES[device]
        figures.append((f"compile time for `{target}`", "ms", 1000, partial(hetc.compile_seconds, target)))
    if "cpu" in devices:
        figures.append(("cached start on `cpu`", "ms", 50, hetc.cached_run_seconds))
        figures.append(("peak memory beyond the arrays", "MB", 300, partial(hetc.excess_host_bytes, 2**28 // shrink)))
    if "cuda" in devices:
        figures.append(
            ("peak GPU memory beyond the arrays", "MB", 300, partial(hetc.excess_gpu_bytes, 2**26 // shrink))
        )
    for name, unit, limit, measure in figures:
        if chosen.search(name):
            row = Overhead(name, unit=unit, limit=limit)
            with recording_failure(row):
                row.value = measure() * {"ms": 1e3, "MB": 1e-6}[unit]
            yield row


def print_comparisons(title: str, rows: list[Comparison]) -> None:
    def cells(row: Comparison) -> list[str]:
        times = [cell(seconds and seconds * 1e3, ".3f") for seconds in (row.hetc_seconds, row.peer_seconds)]
        errors = [cell(error, ".0e") for error in (row.hetc_error, row.peer_error)]
        ratio = "failed" if row.failure else cell(row.ratio, ".2f")
        return [row.name, *times, ratio, str(row.must), str(row.goal), *errors]

    peer = next((row.peer for row in rows if row.peer), "none")
    header = ["Workload", "hetc, ms", "Peer, ms", "Ratio", "Must", "Goal", "hetc's error", "Peer's error"]
    print_table(f"{title}. Peer: {peer}.", header, [cells(row) for row in rows])


def print_overheads(rows: list[Overhead]) -> None:
    cells = [[f"{row.name}, {row.unit}", cell(row.value, ".1f"), str(row.limit)] for row in rows]
    print_table("Times are for the matrix product, and memory is for saxpy.", ["Figure", "Measured", "Limit"], cells)


def cell(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def print_table(caption: str, header: list[str], rows: list[list[str]]) -> None:
    if rows:
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        print(caption, "", *(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


if __name__ == "__main__":
    sys.exit(main())
