"""The time of `hetc compile` for each target: on each PolyBench kernel, and on programs of many loop nests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.hetc import Hetc
from harness.overheads import TARGETS
from harness.peers import wall_seconds
from harness.report import Row, cell, print_table, recording_failure
from harness.workload import BENCHMARKS

KERNEL_LIMIT_SECONDS = 3
NEST_COUNTS = (100, 1000)
TIMEOUT_SECONDS = 900
# Each writes the grid {x} from the grids {y} and {z}, and the constant {c} makes it unlike the others.
NESTS = [
    "for i in 0..n {{ for j in 0..n {{ {x}[i, j] = {c} * {y}[i, j] + {z}[i, j]; }} }}",
    "for i in 1..n - 1 {{ for j in 1..n - 1 {{ {x}[i, j] = {y}[i - 1, j] + {y}[i, j + 1] + {c} * {z}[i, j]; }} }}",
    "for i in 0..n {{ for j in 0..n {{ {x}[i, 0] += {c} * {y}[i, j] * {z}[0, j]; }} }}",
    "for i in 0..n {{ for j in 0..n {{ {x}[i, j] += {c} * {y}[j, i]; }} }}",
    "for i in 0..n {{ for j in 0..=i {{ {x}[i, j] = max({y}[i, j], {c} * {z}[i, j]); }} }}",
    "for i in 1..n {{ for j in 0..n {{ {x}[i, j] = {c} * {x}[i - 1, j] + {y}[i, j]; }} }}",
    "for i in 0..n {{ for j in 0..n {{ total += {c} * {x}[i, j]; }} }}",
]


@dataclass(kw_only=True)
class CompileTimes(Row):
    suite: str = "compilation"
    # By target.
    seconds: dict[str, float] = field(default_factory=dict)


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    """No target needs its device, so all go with `cpu`."""
    if device != "cpu":
        return
    sources = {path.stem: path for path in sorted((BENCHMARKS / "polybench").glob("*.het"))}
    for count in (max(1, count // shrink) for count in NEST_COUNTS):
        sources[f"{count} nests"] = path = hetc.folder / f"nests{count}.het"
        path.write_text(program(count))
    rows = []
    for name, source in sources.items():
        if chosen.search(name):
            rows.append(compile_times(hetc, name, source))
            yield rows[-1]
    cells = [[row.name, *(cell(row.seconds.get(target), ".2f") for target in TARGETS.values())] for row in rows]
    caption = f"Seconds to compile: {hardware}. A PolyBench kernel's limit is {KERNEL_LIMIT_SECONDS}."
    print_table(caption, ["Program", *(f"`{target}`" for target in TARGETS.values())], cells, 1)


def compile_times(hetc: Hetc, name: str, source: Path) -> CompileTimes:
    row = CompileTimes(name)
    with recording_failure(row):
        for target in TARGETS.values():
            words = ["compile", str(source), "-o", str(hetc.folder / "compiled"), "--target", target]
            row.seconds[target] = wall_seconds(partial(hetc.call, *words, timeout=TIMEOUT_SECONDS))
    return row


def program(count: int) -> str:
    """One function, whose nests all depend on one another through three grids."""
    lines = ["pub fn nests(mut a: f32[n, n], mut b: f32[n, n], mut c: f32[n, n]) -> f32 {", "var total: f32 = 0.0;"]
    for at in range(count):
        x, y, z = ("abc"[(at + offset) % 3] for offset in (0, 2, 1))
        lines.append(NESTS[at % len(NESTS)].format(x=x, y=y, z=z, c=f"{0.25 + at / 4096}"))
    return "\n    ".join([*lines, "return total;"]) + "\n}\n"
