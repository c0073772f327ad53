"""The peers, timed as `hetc bench` times: warm, data in place, L2 flushed before each run, and the median taken."""

import ctypes
import importlib
import math
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from workloads import ALPHA, Floats, Workload, aligned

GPU_FLUSH_BYTES = 256 << 20
CPU_FLUSH_BYTES_PER_THREAD = 8 << 20


@dataclass(frozen=True)
class Measurement:
    """The median time, and the result of a first call."""

    seconds: float
    result: Floats


class Peer(Protocol):
    description: str

    def measure(self, workload: Workload) -> Measurement: ...


class Torch:
    """PyTorch on the GPU. Its matrix product is cuBLAS's, without TF32; an explicit kernel's peer is peers.cu."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Imported late, since only a GPU's host needs it.
        self.torch: Any = importlib.import_module("torch")
        self.torch.set_float32_matmul_precision("highest")
        self.ballast = self.torch.empty(GPU_FLUSH_BYTES // 4, dtype=self.torch.int32, device="cuda")
        self.description = f"PyTorch {self.torch.__version__} (cuBLAS without TF32), and `nvcc -O3`"

    def measure(self, workload: Workload) -> Measurement:
        inputs = [self.torch.from_numpy(array).cuda() for array in workload.inputs()]
        x, y = inputs[0], inputs[-1]
        call = {
            "saxpy": partial(y.add_, x, alpha=ALPHA),
            "sum": x.sum,
            "dot": partial(x.dot, y),
            "row_sums": partial(x.sum, 1),
            "column_sums": partial(x.sum, 0),
            "matmul": partial(x.matmul, y),
        }[workload.operation]
        if workload.is_explicit:
            call = partial(self.compile_tiled_matmul(), x, y, x.new_empty(x.shape[0], y.shape[1]))
        result = call().cpu().numpy()
        start, end = (self.torch.cuda.Event(enable_timing=True) for _ in range(2))

        def run() -> float:
            self.ballast.zero_()
            start.record()
            call()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) / 1e3

        return Measurement(median_seconds(run), result)

    def compile_tiled_matmul(self) -> Callable[[Any, Any, Any], Any]:
        source, path = Path(__file__).with_name("peers.cu"), self.folder / "kernels.so"
        subprocess.run(["nvcc", "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", source, "-o", path], check=True)
        library = ctypes.CDLL(str(path))

        def multiply(x: Any, y: Any, product: Any) -> Any:
            addresses = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, y, product)]
            if error := library.tiled_matmul(*addresses, *x.shape, y.shape[1]):
                raise RuntimeError(f"the launch failed with CUDA error {error}")
            return product

        return multiply


class OpenMp:
    """The loops of peers.c. Where a workload has several, the fastest counts."""

    def __init__(self, folder: Path) -> None:
        command = ["gcc", "-O3", "-march=native", "-fopenmp"]
        source, library = Path(__file__).with_name("peers.c"), folder / "peers.so"
        subprocess.run([*command, "-shared", "-fPIC", source, "-o", library], check=True)
        self.library = ctypes.CDLL(str(library))
        threads = self.library.threads()
        self.ballast = np.ones(threads * CPU_FLUSH_BYTES_PER_THREAD, np.uint8)
        version = subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()
        self.description = f"C with `omp parallel for simd`, `{' '.join(command)}` ({version}), {threads} threads"

    def measure(self, workload: Workload) -> Measurement:
        first = workload.shapes[0]
        variants: dict[str, tuple[list[str], tuple[int, ...]]] = {
            "saxpy": (["saxpy"], first),
            "sum": (["sum"], ()),
            "dot": (["dot"], ()),
            "row_sums": (["row_sums_along", "row_sums_across"], first[:1]),
            "column_sums": (["column_sums_ij", "column_sums_ji"], first[1:]),
            "matmul": (["matmul_ikj"], (first[0], workload.shapes[-1][-1])),
        }
        functions, shape = variants[workload.operation]
        return min((self.measure_one(name, workload, shape) for name in functions), key=lambda it: it.seconds)

    def measure_one(self, function: str, workload: Workload, shape: tuple[int, ...]) -> Measurement:
        x, y, out = workload.inputs()[0], workload.inputs()[-1], aligned(math.prod(shape))
        if workload.operation == "saxpy":
            out[:] = y
        addresses = [ctypes.c_void_p(array.ctypes.data) for array in (x, y, out)]
        sizes = [ctypes.c_int64(size) for size in (x.shape[0], x.shape[-1], y.shape[-1])]
        call = partial(self.library[function], *addresses, ctypes.c_float(ALPHA), *sizes)
        call()
        result = out.reshape(shape).copy()

        def run() -> float:
            self.library.flush(ctypes.c_void_p(self.ballast.ctypes.data), ctypes.c_int64(self.ballast.size))
            start = time.perf_counter()
            call()
            return time.perf_counter() - start

        return Measurement(median_seconds(run), result)


def median_seconds(run: Callable[[], float]) -> float:
    def repeat(least: int, duration: float) -> list[float]:
        end, seconds = time.monotonic() + duration, list[float]()
        while len(seconds) < least or (len(seconds) < 1000 and time.monotonic() < end):
            seconds.append(run())
        return seconds

    repeat(2, 0.1)
    return statistics.median(repeat(5, 0.5))
