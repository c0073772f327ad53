#!/usr/bin/env python3
"""Runs hetc and its peers side by side, checks both against f64, and prints the tables of docs/performance.md.

Each file in suites/ defines the rows of one topic. It needs NumPy and SciPy; gcc and clang with Polly for `cpu`; and
PyTorch, JAX and nvcc for a GPU. The exit status is 1 if a row fails or gives a wrong answer.
"""

import argparse
import importlib
import itertools
import json
import multiprocessing
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from types import ModuleType

from harness import gpu, overheads, report
from harness.data import Input
from harness.hetc import Hetc
from harness.peers import clang
from harness.reference import Reference
from harness.report import Comparison, Overhead, Row, recording_failure
from harness.workload import BENCHMARKS, Workload

SUITES = [module.name for module in pkgutil.iter_modules([str(BENCHMARKS / "suites")])]
DEVICES = list(overheads.TARGETS)


def main() -> int:
    options = parse_options()
    with tempfile.TemporaryDirectory() as folder:
        hetc = Hetc(options.hetc.resolve(), Path(folder))
        hardware = hetc.devices()
        has_gpu = "cuda" in hardware
        devices = options.device or [device for device in DEVICES if device in hardware and has_gpu] or ["cpu"]
        if missing := set(devices) - set(hardware):
            sys.exit(f"hetc finds no {missing.pop()} device here")
        costs = list(measure_overheads(hetc, devices, options))
        suites = [suite for suite in options.suite or SUITES if suite in SUITES]
        tables = {
            (suite, device): [it for it in workloads(suite, device, options.shrink) if options.filter.search(it.name)]
            for device in devices
            for suite in suites
            if hasattr(module(suite), "workloads")
        }
        warm(tables, hetc, options.shrink, has_gpu)
        rows: list[Row] = [*costs]
        for (suite, device), chosen in tables.items():
            comparisons = [compare(hetc, workload, suite, device, has_gpu) for workload in chosen]
            report.print_comparisons(f"{suite.capitalize()} on `{device}`: {hardware[device]}.", comparisons)
            rows += comparisons
            save(options.json, hardware, rows)
        for device, measuring in itertools.product(devices, map(module, suites)):
            if hasattr(measuring, "measure"):
                for row in measuring.measure(hetc, device, hardware[device], options.filter, options.shrink):
                    rows.append(row)
                    save(options.json, hardware, rows)
    save(options.json, hardware, rows)
    report.print_overheads(costs)
    if not rows:
        sys.exit("no row matches the filter")
    print(f"Peers: {', '.join(f'{name} {version}' for name, version in peer_versions().items())}.")
    return int(any(row.failure for row in rows))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    built = BENCHMARKS.parent / "target/release/hetc"
    parser.add_argument("--hetc", type=Path, default=built, help="the binary (default: the release build)")
    parser.add_argument("--device", action="append", choices=DEVICES, help="may repeat (default: all here)")
    parser.add_argument("--suite", action="append", choices=[*SUITES, "overheads"], help="may repeat (default: all)")
    parser.add_argument("--filter", type=re.compile, default="", metavar="REGEX", help="only rows whose names match")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    shrinks = [2**power for power in range(9)]
    parser.add_argument("--shrink", type=int, choices=shrinks, default=1, help="divide the sizes, for a quick check")
    options = parser.parse_args()
    if not options.hetc.is_file():
        parser.error(f"{options.hetc} does not exist: build it, or name it with --hetc")
    return options


def module(suite: str) -> ModuleType:
    return importlib.import_module(f"suites.{suite}")


def workloads(suite: str, device: str, shrink: int) -> list[Workload]:
    return list(module(suite).workloads(device, shrink))


def warm(tables: dict[tuple[str, str], list[Workload]], hetc: Hetc, shrink: int, has_gpu: bool) -> None:
    """Lets the slow peers compile side by side while the data is made. All ends before anything is timed."""
    slow = [
        (suite, device, shrink, workload.name, index)
        for (suite, device), chosen in tables.items()
        for workload in chosen
        for index, peer in enumerate(workload.peers)
        if peer.is_slow_to_start
    ]
    # Otherwise each process starts a compiler for every core.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    with multiprocessing.get_context("spawn").Pool(max(1, min(len(slow), os.cpu_count() or 1))) as processes:
        # A peer that fails here fails again in its row, which reports it.
        warming = processes.starmap_async(warm_peer, slow, chunksize=1)
        everything = [workload for chosen in tables.values() for workload in chosen]
        if has_gpu and everything:
            gpu.torch.cuda.init()
        for value in (value for workload in everything for value in workload.inputs.values()):
            if isinstance(value, Input):
                hetc.saved(value)
        warming.wait()


def warm_peer(suite: str, device: str, shrink: int, name: str, index: int) -> None:
    workload = next(workload for workload in workloads(suite, device, shrink) if workload.name == name)
    workload.peers[index].warm(workload)


def compare(hetc: Hetc, workload: Workload, suite: str, device: str, has_gpu: bool) -> Comparison:
    row = Comparison(workload.name, suite=suite, device=device, must=workload.must, goal=workload.goal)
    with recording_failure(row):
        ours, reference = hetc.measure(workload, device), Reference(workload, has_gpu)
        row.hetc_seconds, row.hetc_error, row.hetc_bytes = ours.seconds, reference.error(ours.results), ours.bytes_moved
        measured = ((peer.description, peer.measure(workload, hetc, device)) for peer in workload.peers)
        row.peer, theirs = min(measured, key=lambda pair: pair[1].seconds)
        row.peer_seconds, row.peer_bytes = theirs.seconds, theirs.bytes_moved
        row.peer_error = reference.error(theirs.results)
        peer_tolerance = workload.tolerance if workload.peer_tolerance is None else workload.peer_tolerance
        sides = [("hetc", row.hetc_error, workload.tolerance), ("peer", row.peer_error, peer_tolerance)]
        for side, error, bound in sides:
            if not error <= bound:
                raise ValueError(f"the {side} result is off by {error:.1e}, beyond {bound:.1e}")
        row.ratio = theirs.seconds / ours.seconds
    return row


def measure_overheads(hetc: Hetc, devices: list[str], options: argparse.Namespace) -> Iterator[Overhead]:
    for name, unit, limit, measure in overheads.figures(hetc, devices, options.shrink):
        if "overheads" in (options.suite or ["overheads"]) and options.filter.search(name):
            row = Overhead(name, unit=unit, limit=limit)
            with recording_failure(row):
                row.value = measure()
            yield row


def peer_versions() -> dict[str, str]:
    packages = {"PyTorch": "torch", "JAX": "jax"}
    versions = {name: str(sys.modules[it].__version__) for name, it in packages.items() if it in sys.modules}
    for name, path in [("gcc", shutil.which("gcc")), ("clang", clang())]:
        if path:
            versions[name] = subprocess.check_output([path, "-dumpfullversion", "-dumpversion"], text=True).strip()
    return versions


def save(path: Path | None, hardware: dict[str, str], rows: list[Row]) -> None:
    if path:
        report = {"version": 1, "hardware": hardware, "peers": peer_versions(), "rows": [asdict(row) for row in rows]}
        path.write_text(json.dumps(report, indent=2) + "\n")


if __name__ == "__main__":
    sys.exit(main())
