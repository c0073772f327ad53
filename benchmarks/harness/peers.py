"""The kinds of peer, timed as `hetc bench` times: warm, L2 flushed before each run, and the median taken."""

import copy
import ctypes
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.data import Input
from harness.gpu import on_gpu, on_host, torch
from harness.hetc import Hetc
from harness.reference import by_name
from harness.workload import BENCHMARKS, Measurement, Peer, Workload

Clock = Callable[[Callable[[], Any]], float]

GPU_FLUSH_BYTES = 256 << 20
CPU_FLUSH_BYTES_PER_THREAD = 8 << 20
COMPILERS = {
    ".c": ["gcc", "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"],
    ".cu": ["nvcc", "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"],
}


@dataclass(frozen=True)
class OtherHetc(Peer):
    """The same program, with more flags or on another device."""

    description: str
    flags: Sequence[str] = ()
    device: str | None = None

    def measure(self, workload: Workload, hetc: Hetc, device: str) -> Measurement:
        return hetc.measure(workload, self.device or device, self.flags)


@dataclass(frozen=True)
class Torch(Peer):
    """A function of the inputs by name, as tensors on the GPU, timed on the GPU's clock. TF32 is off."""

    function: Callable[..., Any]
    description: str = "PyTorch"

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        return partial(self.function, **arguments)

    def measure(self, workload: Workload, hetc: Hetc, device: str) -> Measurement:
        call = self.bind(workload.arguments(lambda definition: on_gpu(definition).clone()))
        results = copy.deepcopy(dict(by_name(call())))
        return Measurement(median_seconds(partial(gpu_clock(), call)), results)


@dataclass(frozen=True)
class TorchCompile(Torch):
    description: str = "`torch.compile`"
    is_slow_to_start = True

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        return partial(torch.compile(self.function, dynamic=False), **arguments)

    def warm(self, workload: Workload) -> None:
        self.bind(workload.arguments(on_gpu))()


@dataclass(frozen=True)
class Prepared(Torch):
    """As `Torch`, but the function only prepares: it gives the call to time."""

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        call: Callable[[], Any] = self.function(**arguments)
        return call


@dataclass(frozen=True)
class FromHost(Peer):
    """A whole call from pageable tensors to results on the host, timed on the host's clock.

    `prepare` takes the inputs by name, and gives the call to time. That gives the results and the bytes that it moved.
    """

    prepare: Callable[..., Callable[[], tuple[Any, int]]]
    description: str
    is_slow_to_start: bool = False

    def warm(self, workload: Workload) -> None:
        self.prepare(**workload.arguments(on_host))()

    def measure(self, workload: Workload, hetc: Hetc, device: str) -> Measurement:
        call = self.prepare(**workload.arguments(on_host))
        results, bytes_moved = copy.deepcopy(call())
        return Measurement(median_seconds(partial(wall_seconds, call)), results, bytes_moved)


@dataclass(frozen=True)
class OpenMp(Peer):
    """C or a library, on the CPU. `prepare` takes the inputs by name, as NumPy's arrays, and gives the call to time."""

    prepare: Callable[..., Callable[[], Any]]
    description: str = "C with OpenMP"

    def measure(self, workload: Workload, hetc: Hetc, device: str) -> Measurement:
        call = self.prepare(**workload.arguments(Input.array))
        results = copy.deepcopy(call())
        return Measurement(median_seconds(partial(cpu_clock(), call)), results)


def gpu_clock() -> Clock:
    """Flushes the L2 cache, then times a call that queues work on the default stream."""
    ballast = torch.empty(GPU_FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def seconds(call: Callable[[], Any]) -> float:
        ballast.zero_()
        start.record()
        call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    return seconds


def cpu_clock() -> Clock:
    """Flushes every core's L2 cache, then times a call."""
    caches = native("caches.c")
    ballast = np.ones(caches.threads() * CPU_FLUSH_BYTES_PER_THREAD, np.uint8)

    def seconds(call: Callable[[], Any]) -> float:
        caches.flush(address(ballast), ctypes.c_int64(ballast.size))
        return wall_seconds(call)

    return seconds


@cache
def native(name: str) -> ctypes.CDLL:
    """A C or CUDA file of native/, compiled and loaded."""
    source = BENCHMARKS / "native" / name
    return shared_library(COMPILERS[source.suffix], source)


def clang() -> str | None:
    return shutil.which("clang-22") or shutil.which("clang")


def shared_library(compiler: Sequence[str], source: Path) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "peer.so")
        subprocess.run([*compiler, str(source), "-o", str(path), "-lm"], check=True)
        return ctypes.CDLL(str(path))


def address(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def wall_seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(run: Callable[[], float]) -> float:
    def repeat(least: int, duration: float) -> list[float]:
        end, seconds = time.monotonic() + duration, list[float]()
        while len(seconds) < least or (len(seconds) < 1000 and time.monotonic() < end):
            seconds.append(run())
        return seconds

    repeat(2, 0.1)
    return statistics.median(repeat(5, 0.5))
