"""The rows of the table, their data, and the answers in f64 that both sides are checked against."""

import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Shape = tuple[int, ...]

PROGRAMS = Path(__file__).parent / "programs"
ALPHA = 2.5
UNIT_ROUNDOFF = 2.0**-24
BLOCK = 1 << 20


@dataclass(frozen=True)
class Workload:
    """A program in programs/, whose array parameters are `x` and perhaps `y`, with the ratios that it aims for."""

    program: str
    shapes: tuple[Shape, ...]
    must: float
    goal: float

    @property
    def operation(self) -> str:
        """What the program computes, whatever its loop order."""
        return self.program.removesuffix("_ij").removesuffix("_ji").removeprefix("tiled_")

    @property
    def is_explicit(self) -> bool:
        """Whether the program is a hand-written kernel, whose peer is the same kernel in CUDA C."""
        return self.program.startswith("tiled_")

    @property
    def name(self) -> str:
        return f"{self.program} {'x'.join(map(str, self.shapes[0]))}"

    def inputs(self) -> list[Floats]:
        return [random(seed, math.prod(shape)).reshape(shape) for seed, shape in enumerate(self.shapes)]

    def error_bound(self, cap: float) -> float:
        """The worst relative error of an f32 sum of positive terms in any order, but at most `cap`."""
        shape = self.shapes[0]
        terms = {"saxpy": 2, "column_sums": shape[0]}.get(self.operation, shape[-1])
        return min((terms + 1) * UNIT_ROUNDOFF, cap)

    def expected(self) -> NDArray[np.float64]:
        x, y = self.inputs()[0], self.inputs()[-1]
        match self.operation:
            case "saxpy":
                result = np.multiply(x, ALPHA, dtype=np.float64)
                return np.add(result, y, out=result)
            case "dot":
                return np.asarray(np.einsum("i,i->", x, y, dtype=np.float64))
            case "matmul":
                return x.astype(np.float64) @ y.astype(np.float64)
            case _:
                axis = 1 if self.operation == "row_sums" else 0
                return np.asarray(x.sum(axis, dtype=np.float64))


def workloads(device: str, shrink: int) -> list[Workload]:
    """The rows for a device, with their long axes divided by `shrink`."""
    if device in ("vulkan", "opencl"):
        return [
            replace(row, must=0.6, goal=0.85) if row.operation == "matmul" else replace(row, must=0.85, goal=0.95)
            for row in workloads("cuda", shrink)
            if not row.is_explicit
        ]
    vector = (2**28 // shrink,)
    tables = [(16384 // shrink, 4096), (2**24 // shrink, 4)]
    on_gpu = device == "cuda"
    sums_aims, product_aims = ((0.8, 1.1), (0.6, 0.9)) if on_gpu else ((0.9, 1.0), (1.0, 3.0))
    squares = [(side // shrink,) * 2 for side in ((4096, 4001) if on_gpu else (1024,))]
    sums = ["row_sums", "column_sums_ij", "column_sums_ji"]
    return [
        *(Workload(name, (vector,) * count, 0.9, 1.0) for name, count in [("saxpy", 2), ("sum", 1), ("dot", 2)]),
        *(Workload(name, (table,), *sums_aims) for name in sums for table in tables),
        *(Workload("matmul", (square, square), *product_aims) for square in squares),
        *(Workload("tiled_matmul", (square, square), 0.9, 1.0) for square in squares[:1] if on_gpu),
    ]


@cache
def random(seed: int, count: int) -> Floats:
    values = aligned(count)
    np.random.default_rng(seed).random(dtype=np.float32, out=values)
    return values


def aligned(count: int) -> Floats:
    """Zeros that start on a cache line, as hetc's arrays do."""
    padded = np.zeros(count + 16, np.float32)
    return padded[-padded.ctypes.data % 64 // 4 :][:count]


def relative_error(got: Floats, expected: NDArray[np.float64]) -> float:
    """The largest over all elements, or NaN if any is."""
    if got.shape != expected.shape:
        raise ValueError(f"the result has shape {got.shape}, not {expected.shape}")
    flat, wanted = got.reshape(-1), expected.reshape(-1)
    blocks = (slice(start, start + BLOCK) for start in range(0, flat.size, BLOCK))
    tiny = np.finfo(np.float32).tiny
    return float(np.max([np.max(np.abs(flat[at] - wanted[at]) / (wanted[at] + tiny)) for at in blocks]))
