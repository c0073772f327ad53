"""The Java binding: loops over mirrored structs against the same loops in C, and the cost of an asynchronous call.

It needs JDK 22 or later, in HETC_JDK or JAVA_HOME or on PATH.
"""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.hetc import Hetc
from harness.report import Row, cell, print_table, recording_failure
from harness.workload import BENCHMARKS

SOURCES = BENCHMARKS / "java"
# Within the caches, and beyond them.
PARTICLE_COUNTS = (2**14, 2**23)
CALLS = 4096
LOOP_LIMIT, CALL_LIMIT_MICROSECONDS = 1.2, 3


@dataclass(kw_only=True)
class JavaTimes(Row):
    suite: str = "java"
    device: str
    limit: float
    java_seconds: float | None = None
    baseline_seconds: float | None = None
    # For a loop, Java's time over C's. For a call, the microseconds that it adds to a launch.
    figure: float | None = None


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    rows = []
    for loop in ("advance", "moment") if device == "cpu" else ():
        for count in (count // shrink for count in PARTICLE_COUNTS):
            row = JavaTimes(f"mirror loop `{loop}`, {count} structs, times C", device=device, limit=LOOP_LIMIT)
            if chosen.search(row.name):
                with recording_failure(row):
                    java, baseline = timings(hetc, loop, count, built(hetc) / "peer.so")
                    row.java_seconds, row.baseline_seconds, row.figure = java, baseline, java / baseline
                rows.append(row)
                yield row
    row = JavaTimes("asynchronous call, µs over a launch", device=device, limit=CALL_LIMIT_MICROSECONDS)
    if chosen.search(row.name):
        with recording_failure(row):
            java, baseline = timings(hetc, "submit", CALLS // shrink, device)
            row.java_seconds, row.baseline_seconds, row.figure = java, baseline, (java - baseline) * 1e6
        rows.append(row)
        yield row
    header = ["Figure", "Java, µs", "Baseline, µs", "Measured", "Limit"]
    print_table(f"Java on `{device}`: {hardware}.", header, [cells(row) for row in rows], 1)


def cells(row: JavaTimes) -> list[str]:
    times = [cell(seconds and seconds * 1e6, ".2f") for seconds in (row.java_seconds, row.baseline_seconds)]
    return [row.name, *times, "failed" if row.failure else cell(row.figure, ".2f"), str(row.limit)]


@cache
def built(hetc: Hetc) -> Path:
    """The folder with the jar and the C loops."""
    folder = hetc.folder / "java"
    hetc.call("compile", SOURCES / "particles.het", "-o", folder, "--bind", "java")
    gcc = ["gcc", "-O3", "-march=native", "-shared", "-fPIC"]
    subprocess.run([*gcc, str(SOURCES / "particles.c"), "-o", str(folder / "peer.so")], check=True)
    return folder


def timings(hetc: Hetc, *words: str | int | Path) -> list[float]:
    home = os.environ.get("HETC_JDK") or os.environ.get("JAVA_HOME")
    java = [f"{home}/bin/java" if home else "java", "--enable-native-access=ALL-UNNAMED"]
    program = ["-cp", built(hetc) / "particles.jar", SOURCES / "Timings.java", *words]
    return [float(it) for it in subprocess.check_output([*java, *map(str, program)], text=True, timeout=600).split()]
