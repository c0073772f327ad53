"""Maps, sums and the matrix product: against PyTorch on `cuda`, C on `cpu`, and hetc's own `cuda` elsewhere."""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from harness.data import Random, Shape, aligned
from harness.peers import OpenMp, OtherHetc, Prepared, Torch, address, native
from harness.workload import Peer, Workload

ALPHA = 2.5
UNIT_ROUNDOFF = 2.0**-24
# The most relative error that a long sum may have. A peer's few f32 accumulators drift far on 2^28 terms.
HETC_ERROR_CAP = 1e-4
PEER_ERROR_CAP = 0.1


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device in ("vulkan", "opencl"):
        for same in workloads("cuda", shrink):
            must, goal = (0.6, 0.85) if same.program == "matmul" else (0.85, 0.95)
            if same.program != "tiled_matmul":
                yield replace(same, peers=[OtherHetc("hetc on `cuda`", device="cuda")], must=must, goal=goal)
        return
    on_gpu = device == "cuda"

    def peers(function: Callable[..., Any], loops: list[str], result: Shape) -> list[Peer]:
        return [Torch(function)] if on_gpu else [OpenMp(partial(c_loop, name, result)) for name in loops]

    n = 2**28 // shrink
    x, y = Random((n,)), Random((n,), seed=1)
    in_place = peers(lambda a, x, y: y.add_(x, alpha=a), ["saxpy"], (n,))
    yield row("saxpy", 2, lambda a, x, y: a * x + y, in_place, (0.9, 1.0), a=ALPHA, x=x, y=y)
    yield row("sum", n, total, peers(total, ["sum"], ()), (0.9, 1.0), x=x)
    yield row("dot", n, dot, peers(dot, ["dot"], ()), (0.9, 1.0), x=x, y=y)

    aims = (0.8, 1.1) if on_gpu else (0.9, 1.0)
    by_row, by_column = ["row_sums_along", "row_sums_across"], ["column_sums_ij", "column_sums_ji"]
    for program, axis, loops in [("row_sums", 1, by_row), *((name, 0, by_column) for name in by_column)]:
        for table in [(16384 // shrink, 4096), (2**24 // shrink, 4)]:
            sums = partial(sums_along, axis)
            yield row(program, table[axis], sums, peers(sums, loops, (table[1 - axis],)), aims, x=Random(table))

    aims = (0.6, 0.9) if on_gpu else (1.0, 3.0)
    sides = [side // shrink for side in ((4096, 4001) if on_gpu else (1024,))]
    for side in sides:
        x, y = Random((side, side)), Random((side, side), seed=1)
        yield row("matmul", side, product, peers(product, ["matmul_ikj"], x.shape), aims, x=x, y=y)
    if on_gpu:
        x, y = Random((sides[0],) * 2), Random((sides[0],) * 2, seed=1)
        same_kernel = Prepared(tiled_in_cuda, "the same kernel in CUDA C")
        yield row("tiled_matmul", sides[0], product, [same_kernel], (0.9, 1.0), x=x, y=y)


def row(
    program: str, terms: int, reference: Callable[..., Any], peers: list[Peer], aims: tuple[float, float], **inputs: Any
) -> Workload:
    """The tolerance is the worst relative error of an f32 sum of so many positive terms, in any order."""
    worst = (terms + 1) * UNIT_ROUNDOFF
    return Workload(
        name=f"{program} {'x'.join(map(str, inputs['x'].shape))}",
        program=program,
        inputs=inputs,
        reference=reference,
        peers=peers,
        must=aims[0],
        goal=aims[1],
        tolerance=min(worst, HETC_ERROR_CAP),
        peer_tolerance=min(worst, PEER_ERROR_CAP),
    )


def total(x: Any) -> Any:
    return x.sum()


def dot(x: Any, y: Any) -> Any:
    return x.dot(y)


def sums_along(axis: int, x: Any) -> Any:
    return x.sum(axis)


def product(x: Any, y: Any) -> Any:
    return x @ y


def c_loop(name: str, result: Shape, x: Any, y: Any = None, a: float = 0) -> Callable[[], Any]:
    y, out = x if y is None else y, aligned(result)
    if name == "saxpy":
        out[:] = y
    sizes = [ctypes.c_int64(size) for size in (x.shape[0], x.shape[-1], y.shape[-1])]
    loop = partial(native("basics.c")[name], *map(address, (x, y, out)), ctypes.c_float(a), *sizes)

    def call() -> Any:
        loop()
        return out

    return call


def tiled_in_cuda(x: Any, y: Any) -> Callable[[], Any]:
    out, launch = x.new_empty(x.shape[0], y.shape[1]), native("tiled_matmul.cu").tiled_matmul

    def call() -> Any:
        if error := launch(*map(address, (x, y, out)), *x.shape, y.shape[1]):
            raise RuntimeError(f"the launch failed with CUDA error {error}")
        return out

    return call
