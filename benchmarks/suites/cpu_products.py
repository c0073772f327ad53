"""Matrix products on `cpu`, in several spellings and shapes, against NumPy's BLAS on as many threads."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

from harness.data import Input, aligned
from harness.hetc import Hetc
from harness.peers import median_seconds, wall_seconds
from harness.products import product_row
from harness.reference import library
from harness.workload import Measurement, Peer, Workload


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device != "cpu":
        return
    cube = (2048 // shrink,) * 3
    for program, function in [("matmul", plain), ("matmul_kij", plain), ("matmul_by_dot", right_transposed)]:
        yield product(program, "f32", cube, function, must=0.7)
    yield product("matmul_left_transposed", "f32", cube, left_transposed, must=0.7)
    yield product("matmul_f64", "f64", cube, plain)
    for sizes in [(512, 512, 512), (2001, 2001, 2001), (8192, 512, 256)]:
        yield product("matmul", "f32", tuple(size // shrink for size in sizes), plain)


def product(
    program: str, dtype: str, sizes: tuple[int, ...], function: Callable[..., Any], must: float | None = None
) -> Workload:
    return product_row(program, dtype, sizes, function, Blas(function), must)


def plain(x: Any, y: Any, out: Any = None) -> Any:
    return library(x).matmul(x, y, out=out)


def left_transposed(x: Any, y: Any, out: Any = None) -> Any:
    return plain(x.T, y, out)


def right_transposed(x: Any, y: Any, out: Any = None) -> Any:
    return plain(x, y.T, out)


@dataclass(frozen=True)
class Blas(Peer):
    """It runs in a process of its own, since OpenBLAS counts its threads as it loads, and they spin after a call.

    Its caches are not flushed, and its result's memory is reused, both of which favour it.
    """

    function: Callable[..., Any]
    description: str = "NumPy's OpenBLAS"

    def measure(self, workload: Workload, hetc: Hetc, device: str) -> Measurement:
        # As in "Xeon, 16 threads".
        threads = hetc.devices()["cpu"].split()[-2]
        with (
            mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS=threads),
            multiprocessing.get_context("spawn").Pool(1) as process,
        ):
            return process.apply(self.measure_here, (workload,))

    def measure_here(self, workload: Workload) -> Measurement:
        arguments = workload.arguments(Input.array)
        result = self.function(**arguments)
        call = partial(self.function, **arguments, out=aligned(result.shape, result.dtype))
        return Measurement(median_seconds(partial(wall_seconds, call)), result)
