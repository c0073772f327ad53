"""What an asynchronous call with resident arrays costs from C and from Rust, beyond the launch itself.

A round submits many calls of a tiny saxpy, and then waits. On `cuda` the launch itself is the driver's, of an empty
kernel. On `cpu` it counts as free, so the figure is the whole call. Elsewhere only the whole call is given.
"""

import os
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.hetc import TIMEOUT_SECONDS, Hetc
from harness.overheads import SAXPY
from harness.report import Row, cell, print_table, recording_failure
from harness.workload import BENCHMARKS

SOURCES = BENCHMARKS / "calls"
# Fewer than a plan's queue holds, so that the caller never waits for room.
CALLS = 2048
WARM_ROUNDS, TIMED_ROUNDS = 2, 21
LIMIT_MICROSECONDS = 3


@dataclass(kw_only=True)
class CallTimes(Row):
    suite: str = "calls"
    device: str
    # For each call: until it returns, and until it has run.
    caller_seconds: float | None = None
    whole_seconds: float | None = None
    launch_seconds: float | None = None
    added_seconds: float | None = None


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    builders: dict[str, Callable[[Hetc], Path]] = {"C": from_c, "Rust": from_rust}
    calls, rows = CALLS // shrink, []
    for language, build in builders.items():
        row = CallTimes(f"asynchronous call from {language}", device=device)
        if chosen.search(row.name):
            with recording_failure(row):
                row.caller_seconds, row.whole_seconds = median_seconds([str(build(hetc)), device], calls)
                row.launch_seconds = launch_seconds(hetc, device, calls)
                if row.launch_seconds is not None:
                    row.added_seconds = row.whole_seconds - row.launch_seconds
            rows.append(row)
            yield row
    header = ["Figure", "To return", "To run", "The launch", "Added", "Limit"]
    print_table(f"Microseconds for each call on `{device}`: {hardware}.", header, [cells(row) for row in rows], 1)


def cells(row: CallTimes) -> list[str]:
    times = (row.caller_seconds, row.whole_seconds, row.launch_seconds, row.added_seconds)
    *measured, added = (cell(seconds and seconds * 1e6, ".2f") for seconds in times)
    return [row.name, *measured, "failed" if row.failure else added, str(LIMIT_MICROSECONDS)]


def launch_seconds(hetc: Hetc, device: str, calls: int) -> float | None:
    if device != "cuda":
        return 0.0 if device == "cpu" else None
    program = compiled(hetc) / "launch"
    subprocess.run(["gcc", "-O2", str(SOURCES / "launch.c"), "-l:libcuda.so.1", "-o", str(program)], check=True)
    return median_seconds([str(program)], calls)[1]


def median_seconds(command: list[str], calls: int) -> tuple[float, float]:
    """The programs check their own results."""
    counts = [str(WARM_ROUNDS + TIMED_ROUNDS), str(calls)]
    rounds = subprocess.check_output(command + counts, text=True, timeout=TIMEOUT_SECONDS).splitlines()[WARM_ROUNDS:]
    queued, ended = zip(*(map(float, line.split()) for line in rounds), strict=True)
    return statistics.median(queued), statistics.median(ended)


@cache
def compiled(hetc: Hetc) -> Path:
    folder = hetc.folder / "calls"
    hetc.call("compile", SAXPY, "-o", folder, "--bind", "c,rust")
    return folder


@cache
def from_c(hetc: Hetc) -> Path:
    folder = compiled(hetc)
    library = [f"-I{folder}", f"-L{folder}", "-lsaxpy", f"-Wl,-rpath,{folder}"]
    subprocess.run(["gcc", "-O2", str(SOURCES / "submit.c"), *library, "-o", str(folder / "from_c")], check=True)
    return folder / "from_c"


@cache
def from_rust(hetc: Hetc) -> Path:
    folder = compiled(hetc)
    command = ["rustc", "-O", "--edition", "2024", str(SOURCES / "submit.rs"), "-o", str(folder / "from_rust")]
    subprocess.run(command, check=True, env=os.environ | {"OUT_DIR": str(folder)})
    return folder / "from_rust"
