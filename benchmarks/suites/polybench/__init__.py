"""The 30 PolyBench kernels: at LARGE against the same loops in C, and at EXTRALARGE on a GPU against JAX and PyTorch.

NumPy or SciPy checks hetc on the whole problem, unless that would take minutes: then on fewer steps or a smaller size.
In that case each peer that runs the whole problem must also agree with hetc on it.
"""

import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from harness.data import Input
from harness.hetc import Hetc
from harness.report import Row, cell, print_table, recording_failure

from . import references
from .kernels import KERNELS, Kernel, Problem, Results
from .sides import Jax, Loops, Ours, Side, Torch

RATIO_CAP = 10
# A side whose time is in proportion to the steps runs only a few of them, if all would take longer than this.
SLOW_SECONDS = 4


@dataclass(kw_only=True)
class Timings(Row):
    device: str
    suite: str = "polybench"
    # By the side's description.
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    scaled_from_fewer_steps: list[str] = field(default_factory=list)
    # The faster peer's time over ours, and that of our own `cpu`.
    ratio: float | None = None
    cpu_ratio: float | None = None


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    if device not in ("cpu", "cuda"):
        return
    on_gpu = device == "cuda"
    ours, own_cpu = Ours("hetc", hetc, device), [Ours("hetc on `cpu`", hetc, "cpu")] if on_gpu else []
    peers: list[Side] = [Jax(), Torch()] if on_gpu else [*Loops.installed()]
    rows = []
    for kernel in (kernel for kernel in KERNELS if chosen.search(kernel.name)):
        row = Timings(kernel.name, device=device)
        with recording_failure(row):
            time_sides(row, kernel, kernel.problem(on_gpu, shrink), ours, [*peers, *own_cpu])
            row.ratio = min(row.seconds[peer.description] for peer in peers) / row.seconds[ours.description]
            for side in own_cpu:
                row.cpu_ratio = row.seconds[side.description] / row.seconds[ours.description]
        rows.append(row)
        yield row
    size = ("EXTRALARGE" if on_gpu else "LARGE") + (f" / {shrink}" if shrink > 1 else "")
    print_rows(f"PolyBench {size} on `{device}`: {hardware}.", rows, [ours, *peers, *own_cpu], on_gpu)


def time_sides(row: Timings, kernel: Kernel, whole: Problem, ours: Side, others: list[Side]) -> None:
    brief = kernel.brief(whole)
    expected = brief.named(getattr(references, kernel.function)(**brief.arguments(copied)))

    def check(side: Side, results: Results, wanted: Results) -> None:
        error = float(
            np.max([row.errors.get(side.description, 0), *(distance(results[it], wanted[it]) for it in wanted)])
        )
        row.errors[side.description] = error
        if not error <= kernel.tolerance:
            raise ValueError(f"the result of {side.description} is off by {error:.1e}, beyond {kernel.tolerance:.1e}")

    measured = ours.measure(whole)
    row.seconds[ours.description] = measured.seconds
    check(ours, measured.results if brief == whole else ours.results(brief), expected)
    expected_of_whole = expected if brief == whole else {name: measured.results[name] for name in expected}

    failures = []
    for side in others:
        try:
            if side.scales_with_steps and brief.steps < whole.steps:
                few = side.measure(brief)
                check(side, few.results, expected)
                if (scaled := few.seconds * whole.steps / brief.steps) > SLOW_SECONDS:
                    row.seconds[side.description] = scaled
                    row.scaled_from_fewer_steps.append(side.description)
                    continue
            theirs = side.measure(whole)
            check(side, theirs.results, expected_of_whole)
            row.seconds[side.description] = theirs.seconds
        except Exception as error:  # noqa: BLE001
            # The other sides' times are still worth having.
            failures.append(f"{side.description}: {type(error).__name__}: {error}")
    if failures:
        raise RuntimeError("; ".join(failures))


def copied(definition: Input) -> np.ndarray:
    return definition.array().copy()


def distance(got: np.ndarray, wanted: np.ndarray) -> float:
    """The largest relative error. Elements near zero are judged against the mean magnitude.

    A reference gives only the leading part of a result if the rest is rounding noise.
    """
    got, magnitude = got[tuple(slice(size) for size in wanted.shape)], np.abs(wanted)
    return float(np.max(np.abs(got - wanted) / (magnitude + (magnitude.mean() or 1))))


def print_rows(caption: str, rows: list[Timings], sides: list[Side], on_gpu: bool) -> None:
    def milliseconds(row: Timings, side: str) -> str:
        seconds = row.seconds.get(side)
        return "~" * (side in row.scaled_from_fewer_steps) + cell(seconds and seconds * 1e3, ".3f")

    def cells(row: Timings) -> list[str]:
        ratios = ["failed" if row.failure else cell(row.ratio, ".2f"), *[cell(row.cpu_ratio, ".2f")] * on_gpu]
        times = [milliseconds(row, side.description) for side in sides]
        return [row.name, *times, *ratios, cell(row.errors.get(sides[0].description), ".0e")]

    header = [
        "Kernel",
        *(f"{side.description}, ms" for side in sides),
        "Ratio",
        *["Over `cpu`"] * on_gpu,
        "hetc's error",
    ]
    print_table(f"{caption} A time with ~ is scaled from fewer steps.", header, [cells(row) for row in rows], 1)
    if ratios := [min(row.ratio, RATIO_CAP) for row in rows if row.ratio and not row.failure]:
        must, goal = (1.5, 4) if on_gpu else (1.2, 2)
        mean = statistics.geometric_mean(ratios)
        print(f"Geometric mean of {len(ratios)} ratios, capped at {RATIO_CAP}: {mean:.2f} (must {must}, goal {goal}).")
        if on_gpu:
            wins = sum((row.cpu_ratio or 0) >= 1 for row in rows)
            print(f"As fast as `cpu` or faster: {wins} of {len(rows)} (must 27 of 30, goal all).")
        print(flush=True)
