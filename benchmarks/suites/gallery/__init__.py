"""The programs of examples/ that docs/gallery.md shows: against sequential C, OpenMP and, on `cuda`, CUDA C."""

import ctypes
import re
import statistics
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from harness import peers
from harness.gpu import torch
from harness.hetc import Hetc
from harness.report import Comparison, Row, cell, print_table, recording_failure
from harness.workload import BENCHMARKS, Measurement

from suites.gallery import answers
from suites.gallery.problems import PROBLEMS, Problem

SEQUENTIAL, OPENMP, CUDA = "sequential C", "C with OpenMP", "CUDA C"
# `errno` would keep gcc from vectorising square roots.
GCC = [*peers.COMPILERS[".c"], "-fno-math-errno"]
BUILDS = {
    SEQUENTIAL: ([flag for flag in GCC if flag != "-fopenmp"], "loops.c"),
    OPENMP: (GCC, "loops.c"),
    CUDA: ([*peers.COMPILERS[".cu"], "--extended-lambda"], "kernels.cu"),
}
# A peer whose first call takes longer than this is not called again.
SLOW_SECONDS = 2
RATIO_CAP = 10
MUST, GOAL = 1.0, 1.5


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    if device not in ("cpu", "cuda"):
        return
    rivals = [SEQUENTIAL, OPENMP, *[CUDA] * (device == "cuda")]
    table = []
    for make in (make for make in PROBLEMS if chosen.search(make.__name__)):
        problem = make(shrink)
        name = f"{make.__name__} {problem.size}"
        ours = cache(partial(measure_hetc, hetc, make.__name__, problem, device))
        expected = cache(partial(getattr(answers, problem.entry), **problem.arguments))
        rows = [Comparison(name, suite="gallery", device=device, must=None, goal=1.0, peer=peer) for peer in rivals]
        for row, peer in zip(rows, rivals, strict=True):
            with recording_failure(row):
                row.hetc_seconds, row.hetc_error = ours().seconds, error(problem, "hetc", ours().results, expected())
                theirs = measure_peer(peer, problem, ours().results)
                row.peer_seconds, row.peer_error = theirs.seconds, error(problem, peer, theirs.results, expected())
                row.ratio = theirs.seconds / ours().seconds
            yield row
        table.append(rows)
    if not table:
        return
    mean = Comparison(f"Geometric mean, each at most {RATIO_CAP}", suite="gallery", device=device, must=None, goal=1.0)
    mean.peer, ratios = rivals[-1], [min(rows[-1].ratio, RATIO_CAP) for rows in table if rows[-1].ratio]
    if device == "cuda":
        mean.must, mean.goal = MUST, GOAL
    if len(ratios) == len(table):
        mean.ratio = statistics.geometric_mean(ratios)
    yield mean
    lines = [
        [rows[0].name, cell(rows[0].hetc_seconds and rows[0].hetc_seconds * 1e3, ".3f")]
        + ["failed" if row.failure else cell(row.ratio, ".2f") for row in rows]
        for rows in table
    ]
    lines.append([mean.name, *["-"] * len(rivals), cell(mean.ratio, ".2f")])
    print_table(f"Gallery on `{device}`: {hardware}.", ["Workload", "hetc, ms", *rivals], lines, 1)


def measure_hetc(hetc: Hetc, program: str, problem: Problem, device: str) -> Measurement:
    arguments = dict(problem.arguments)
    for name, value in problem.arguments.items():
        if isinstance(value, np.ndarray):
            arguments[name] = hetc.folder / f"gallery_{name}.npy"
            np.save(arguments[name], value)
    source = BENCHMARKS.parent / "examples" / f"{program}.het"
    measured = hetc.bench(source, arguments, device, ["--entry", problem.entry])
    return Measurement(measured.seconds, [measured.results[name] for name in problem.results])


def measure_peer(peer: str, problem: Problem, like: list[Any]) -> Measurement:
    """Its results have the shapes and types of `like`."""
    place: Callable[[Any], Any] = on_gpu if peer == CUDA else np.copy
    given = {name: place(it) if isinstance(it, np.ndarray) else it for name, it in problem.arguments.items()}
    fresh = {
        name: place(np.zeros_like(it)) for name, it in zip(problem.results, like, strict=True) if name not in given
    }
    scratch = [place(np.zeros(size, np.uint8)) for size in problem.scratch]
    values = [*given.values(), *problem.sizes, *fresh.values(), *scratch]
    function = partial(library(peer)[problem.entry], *map(for_c, values))

    first_seconds = peers.wall_seconds(function)
    results = [(given | fresh)[name] for name in problem.results]
    if peer != CUDA:
        results = [np.copy(result) for result in results]
        is_slow = first_seconds > SLOW_SECONDS
        return Measurement(
            first_seconds if is_slow else peers.median_seconds(partial(peers.cpu_clock(), function)), results
        )
    results = [it.cpu().numpy().view(form.dtype).reshape(form.shape) for it, form in zip(results, like, strict=True)]
    if code := library(peer).last_error():
        raise RuntimeError(f"a launch failed with CUDA error {code}")
    return Measurement(peers.median_seconds(partial(peers.gpu_clock(), function)), results)


def on_gpu(array: Any) -> Any:
    """As bytes, since PyTorch has no structs."""
    return torch.from_numpy(np.ascontiguousarray(array).reshape(-1).view(np.uint8)).cuda()


def for_c(value: Any) -> Any:
    if isinstance(value, int):
        return ctypes.c_int(value)
    return ctypes.c_float(value) if isinstance(value, float) else peers.address(value)


@cache
def library(peer: str) -> ctypes.CDLL:
    compiler, source = BUILDS[peer]
    return peers.shared_library(compiler, BENCHMARKS / "native/gallery" / source)


def error(problem: Problem, side: str, results: list[Any], expected: list[Any]) -> float:
    """The largest in any result, apart from its outliers. It must be within the tolerance."""
    errors = []
    for got, want in zip(map(answers.numbers, results), map(answers.numbers, expected), strict=True):
        if got.shape != want.shape:
            raise ValueError(f"a result of {side} has shape {got.shape}, not {want.shape}")
        errors.append(np.quantile(abs(got - want) / (abs(want) + problem.floor), 1 - problem.outliers, method="higher"))
    worst = float(np.max(errors))
    if not worst <= problem.tolerance:
        raise ValueError(f"the result of {side} is off by {worst:.1e}, beyond {problem.tolerance:.1e}")
    return worst
