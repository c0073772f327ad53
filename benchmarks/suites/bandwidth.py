"""Access patterns that are bound by memory only if they are mapped well."""

import math
from collections.abc import Iterator
from typing import Any

from harness.data import Random
from harness.peers import Torch, TorchCompile
from harness.workload import Workload


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device != "cuda":
        return
    for rows in (8192 // shrink, 128256 // shrink):
        yield Workload(
            name=f"matvec bf16 {rows}x2048",
            program="matvec",
            inputs={"a": Random((rows, 2048), "bf16"), "x": Random((2048,), "bf16", seed=1)},
            reference=lambda a, x: a @ x,
            peers=[Torch(lambda a, x: a @ x, "cuBLAS")],
            must=0.95,
            goal=1.2,
            tolerance=2**-7,
        )
    side = 8192 // shrink
    yield Workload(
        name=f"transpose {side}x{side}",
        program="transpose",
        inputs={"x": Random((side, side))},
        reference=lambda x: x.T,
        peers=[TorchCompile(lambda x: x.T.contiguous())],
        must=0.9,
        goal=1.0,
        tolerance=0,
        floor=1,
    )
    side = 2800 // shrink
    for program in ("jacobi", "jacobi_there_and_back", "jacobi_by_helper"):
        yield Workload(
            name=f"{program} f64 {side}x{side}, 2000 sweeps",
            program=program,
            inputs={"start": Random((side, side), "f64"), "sweeps": 2000},
            reference=jacobi,
            peers=[Torch(copies, "a copy of the grid for each sweep")],
            must=0.9,
            goal=2.5,
            tolerance=1e-11,
            # The peer only moves the bytes.
            peer_tolerance=math.inf,
        )


def jacobi(start: Any, sweeps: int) -> Any:
    grid = start + 0
    for _ in range(sweeps):
        sides = grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]
        grid[1:-1, 1:-1] = 0.2 * (grid[1:-1, 1:-1] + sides)
    return grid


def copies(start: Any, sweeps: int) -> Any:
    grid, other = start, start.new_empty(start.shape)
    for _ in range(sweeps):
        grid, other = other.copy_(grid), grid
    return grid
