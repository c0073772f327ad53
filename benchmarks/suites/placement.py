"""Whether `auto` takes the faster side: warm, whole calls from the host's arrays, on `cpu`, the GPU and `auto`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness.data import Input, Random
from harness.hetc import Hetc
from harness.report import Row, cell, print_table, recording_failure
from harness.workload import BENCHMARKS

from suites.polybench import distance
from suites.polybench.kernels import KERNELS

LIMIT = 1.2
SHORTEST_SECONDS = 1e-3
# The suites that these programs come from check their answers closely. Here the sides need only agree.
TOLERANCE = 1e-3

Call = tuple[str, Path, Mapping[str, Input | float]]


@dataclass(kw_only=True)
class Choice(Row):
    suite: str = "placement"
    # By the device that was asked for.
    seconds: dict[str, float] = field(default_factory=dict)
    taken: str | None = None
    # The time under `auto`, over the faster side's.
    slowdown: float | None = None


def calls(shrink: int) -> Iterator[Call]:
    """From work that is quicker than its upload to work that repays it many times, with close calls between."""

    def program(name: str, shape: tuple[int, ...], **inputs: Input | float) -> Call:
        return f"{name} {'x'.join(map(str, shape))}", BENCHMARKS / "programs" / f"{name}.het", inputs

    line, side = (2**24 // shrink,), 1024 // shrink
    square, wide = (side, side), (4 * side, 4 * side)
    yield program("saxpy", line, a=2.0, x=Random(line), y=Random(line, seed=1))
    yield program("softmax", wide, x=Random(wide))
    yield program("transpose", wide, x=Random(wide))
    yield program("histogram_i32", line, x=Random(line, "i32", high=256))
    yield program("sort", (line[0] // 8,), x=Random((line[0] // 8,), "u32", high=2**32))
    yield program("matmul", square, x=Random(square), y=Random(square, seed=1))
    yield program("jacobi", square, start=Random(square, "f64"), sweeps=40)

    # At the LARGE size, divided by so much.
    smaller = {"gemver": 1, "trisolv": 1, "cholesky": 2, "nussinov": 2, "seidel-2d": 4}
    for kernel in (kernel for kernel in KERNELS if kernel.name in smaller):
        problem = kernel.problem(on_gpu=False, shrink=smaller[kernel.name] * shrink)
        inputs = {name: value for name, value in problem.data.items() if not name.startswith("return")}
        yield f"{kernel.name} {'x'.join(map(str, problem.sizes.values()))}", kernel.source, inputs


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    rows = []
    for name, source, inputs in calls(shrink):
        if device == "cuda" and chosen.search(name):
            rows.append(row := Choice(name))
            with recording_failure(row):
                time_sides(row, hetc, device, source, inputs)
            yield row
    print_rows(rows, device, hardware)


def time_sides(row: Choice, hetc: Hetc, gpu: str, source: Path, inputs: Mapping[str, Input | float]) -> None:
    arguments = {name: hetc.saved(it) if isinstance(it, Input) else it for name, it in inputs.items()}
    expected = None
    for device in ("cpu", gpu, "auto"):
        flags = ["--from-host", "--device", device, "--format", "json"]
        printed, results = hetc.execute("bench", source, arguments, flags)
        timing, expected = json.loads(printed), expected or results
        row.seconds[device], row.taken = timing["median_seconds"], timing["device"]
        for name, wanted in expected.items():
            if not (error := distance(results[name].astype(float), wanted.astype(float))) <= TOLERANCE:
                raise ValueError(f"`{name}` on `{device}` differs from that on `cpu` by {error:.1e}")
    row.slowdown = row.seconds["auto"] / min(row.seconds["cpu"], row.seconds[gpu])


def print_rows(rows: list[Choice], gpu: str, hardware: str) -> None:
    devices = ("cpu", gpu, "auto")

    def cells(row: Choice) -> list[str]:
        times = [cell(row.seconds[it] * 1e3 if it in row.seconds else None, ".3f") for it in devices]
        return [row.name, f"`{row.taken}`", *times, "failed" if row.failure else cell(row.slowdown, ".2f")]

    header = ["Workload", "`auto` takes", *(f"`{it}`, ms" for it in devices), "`auto` over the faster"]
    print_table(f"Placement of whole calls: {hardware}.", header, [cells(row) for row in rows], 2)
    if long := [row.slowdown for row in rows if row.slowdown and row.seconds["auto"] > SHORTEST_SECONDS]:
        within = sum(slowdown <= LIMIT for slowdown in long)
        print(f"Of {len(long)} calls over 1 ms, {within} are within {LIMIT} times, and the worst is {max(long):.2f}.\n")
