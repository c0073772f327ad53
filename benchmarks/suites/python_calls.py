"""What a call costs its caller in Python, on arrays so small that the work is nothing."""

import importlib
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from harness.hetc import Hetc
from harness.overheads import SAXPY, TARGETS
from harness.report import Overhead, Row, cell, print_table, recording_failure
from harness.workload import BENCHMARKS

SUBMIT_LIMIT_MICROSECONDS = 10
# Fewer than a plan's queue holds, so that no submit waits for room.
CALLS = 2000
ROUNDS = 31


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    names = [f"Python submit of {name} on `{device}`" for name in ("saxpy", "matmul")]
    rows = []
    for name, source in zip(names, (SAXPY, BENCHMARKS / "programs/matmul.het")):
        if chosen.search(name):
            rows.append(Overhead(name, unit="µs", limit=SUBMIT_LIMIT_MICROSECONDS))
            with recording_failure(rows[-1]):
                folder = hetc.folder / f"python_{device}"
                hetc.call("compile", source, "-o", folder, "--target", TARGETS[device], "--bind", "python")
                rows[-1].value = submit_microseconds(f"{folder.name}.{source.stem}", hetc, device, ROUNDS // shrink + 1)
            yield rows[-1]
    cells = [[row.name, cell(row.value, ".1f"), str(row.limit)] for row in rows]
    print_table(f"The caller's time for each call, in µs: {hardware}.", ["Call", "Measured", "Limit"], cells, 1)


def submit_microseconds(module_name: str, hetc: Hetc, device: str, rounds: int) -> float:
    """With resident arrays. It includes releasing the call and its result."""
    if str(hetc.folder) not in sys.path:
        sys.path.append(str(hetc.folder))
    importlib.invalidate_caches()
    module = importlib.import_module(module_name)
    with module.Plan(device) as plan:
        if hasattr(module, "saxpy"):
            result, expected = plan.zeros(4, np.float32), rounds * CALLS
            submit = partial(plan.submit, module.saxpy, 1.0, plan.upload([1] * 4, np.float32), result)
        else:
            ones = plan.upload(np.ones((4, 4), np.float32))
            submit = partial(plan.submit, module.matmul, ones, ones)
            result, expected = submit().results, 4
        seconds = statistics.median(round_seconds(submit, plan.wait) for _ in range(rounds))
        np.testing.assert_array_equal(result.read(), expected)
    return 1e6 * seconds / CALLS


def round_seconds(submit: Callable[[], object], wait: Callable[[], None]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        submit()
    seconds = time.perf_counter() - start
    wait()
    return seconds
