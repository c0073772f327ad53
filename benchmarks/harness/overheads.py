"""What hetc costs beside its kernels: time to compile and to start, and memory beyond the arrays."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness.hetc import Hetc
from harness.peers import wall_seconds
from harness.workload import BENCHMARKS

TARGETS = {"cuda": "ptx", "vulkan": "spirv", "opencl": "opencl", "cpu": "cpu"}
MATMUL, SAXPY = (BENCHMARKS / "programs" / name for name in ("matmul.het", "saxpy.het"))


def figures(hetc: Hetc, devices: list[str], shrink: int) -> Iterator[tuple[str, str, float, Callable[[], float]]]:
    """Each figure's name, unit and limit, and what measures it in that unit."""
    for target in (TARGETS[device] for device in devices):
        words = ["compile", MATMUL, "-o", hetc.folder / "compiled", "--target", target]
        yield f"compile time for `{target}`", "ms", 1000, partial(milliseconds, hetc, 3, *map(str, words))
    if "cpu" in devices:
        run = ["run", str(MATMUL), "--device", "cpu", "x=random:8x8", "y=random:8x8"]
        yield "cached start on `cpu`", "ms", 50, partial(milliseconds, hetc, 21, *run)
        yield "peak memory beyond the arrays", "MB", 300, partial(excess_host_megabytes, hetc, 2**28 // shrink)
    if "cuda" in devices:
        yield "peak GPU memory beyond the arrays", "MB", 300, partial(excess_gpu_megabytes, hetc, 2**26 // shrink)


def milliseconds(hetc: Hetc, runs: int, *words: str | Path) -> float:
    """The median wall time of a command."""
    return 1e3 * statistics.median(wall_seconds(partial(hetc.call, *words)) for _ in range(runs))


def excess_host_megabytes(hetc: Hetc, count: int) -> float:
    """The peak resident memory of saxpy on `cpu`, compilation included, less its two arrays.

    Linux counts the parent's peak in the child's, so this comes before any data is made.
    """
    command = [str(hetc.binary), *saxpy_words("cpu", count)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=hetc.environment) as run:
        _, status, usage = os.wait4(run.pid, 0)
    if status != 0:
        raise RuntimeError(f"hetc run ended with status {os.waitstatus_to_exitcode(status)}")
    return (usage.ru_maxrss * 1024 - 8 * count) / 1e6


def excess_gpu_megabytes(hetc: Hetc, count: int) -> float:
    profile = hetc.folder / "profile.json"
    hetc.call(*saxpy_words("cuda", count), "--profile", profile)
    return float(json.loads(profile.read_text())["peak_device_bytes"] - 8 * count) / 1e6


def saxpy_words(device: str, count: int) -> list[str]:
    return ["run", str(SAXPY), "--device", device, "a=2", f"x=random:{count}", f"y=random:{count}"]
