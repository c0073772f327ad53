"""Whole calls, from pageable host arrays to results on the host."""

import ctypes
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from harness.data import Random
from harness.gpu import torch
from harness.peers import FromHost, OtherHetc, address
from harness.workload import Workload

Call = Callable[[], tuple[Any, int]]


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device != "cuda":
        return
    side = 1024 // shrink
    products = Workload(
        name=f"five_products {side}x{side}, against copying all",
        program="five_products",
        inputs={name: Random((side, side), seed=seed) for seed, name in enumerate("abcdef")},
        reference=lambda **factors: functools.reduce(operator.matmul, factors.values()),
        peers=[OtherHetc("`--transfers all`", ["--transfers", "all"])],
        must=1.55,
        goal=2.2,
        tolerance=1e-4,
        from_host=True,
    )
    yield products
    by_hand = [FromHost(partial(five_products, link), f"PyTorch, {link.description}") for link in (Link, PinnedLink)]
    yield replace(products, name=f"five_products {side}x{side}", peers=by_hand, must=1.0, goal=1.3)

    yield Workload(
        name=f"relaxation {side}x{side}, 1000 steps",
        program="relaxation",
        inputs={"start": Random((side, side)), "tolerance": 0.0, "limit": 1000},
        reference=lambda start, tolerance, limit: relax(start, tolerance, limit, sweep, float),
        peers=[
            FromHost(partial(relaxation, lambda: sweep), "PyTorch"),
            FromHost(partial(relaxation, lambda: torch.compile(sweep)), "`torch.compile`", is_slow_to_start=True),
            FromHost(graphed_relaxation, "`torch.compile` in CUDA graphs"),
        ],
        must=1.0,
        goal=1.3,
        tolerance=1e-4,
        from_host=True,
    )

    # The sum takes a fiftieth of the time, and shows that every byte arrived.
    n = 2**26 // shrink
    pageable = Workload(
        name=f"upload {4 * n >> 20} MiB",
        program="sum",
        inputs={"x": Random((n,))},
        reference=lambda x: x.sum(),
        peers=[FromHost(upload, "`cuMemcpyHtoD`")],
        must=1.5,
        goal=1.5,
        tolerance=1e-5,
        from_host=True,
    )
    yield pageable
    from_pinned = FromHost(lambda x: upload(x.pin_memory()), "`cuMemcpyHtoD` from pinned memory")
    yield replace(pageable, name=f"{pageable.name}, against the pinned rate", peers=[from_pinned], must=None, goal=0.8)


class Link:
    """Copies tensors to and from the GPU, and counts their bytes."""

    description = "plain copies"

    def __init__(self) -> None:
        self.bytes_moved = 0

    def up(self, tensor: Any) -> Any:
        self.bytes_moved += tensor.nbytes
        return tensor.cuda()

    def down(self, tensor: Any) -> Any:
        self.bytes_moved += tensor.nbytes
        return tensor.cpu()

    def scalar(self, tensor: Any) -> float:
        self.bytes_moved += tensor.nbytes
        return float(tensor.item())


class PinnedLink(Link):
    """Stages through PyTorch's pool of pinned memory, and uploads on a second stream while kernels run.

    A result stays in pinned memory, which spares it the last copy that hetc makes.
    """

    description = "pinned and overlapped copies"

    def up(self, tensor: Any) -> Any:
        self.bytes_moved += tensor.nbytes
        staged = tensor.pin_memory()
        with torch.cuda.stream(copy_stream()):
            arrived = staged.cuda(non_blocking=True)
        torch.cuda.current_stream().wait_stream(copy_stream())
        arrived.record_stream(torch.cuda.current_stream())
        return arrived

    def down(self, tensor: Any) -> Any:
        self.bytes_moved += tensor.nbytes
        return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)


@functools.cache
def copy_stream() -> Any:
    return torch.cuda.Stream()


def five_products(new_link: type[Link], **factors: Any) -> Call:
    def call() -> tuple[Any, int]:
        link = new_link()
        return link.down(functools.reduce(operator.matmul, map(link.up, factors.values()))), link.bytes_moved

    return call


def sweep(old: Any, new: Any) -> Any:
    """One step of Jacobi's method, and the largest change."""
    mean = 0.25 * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
    new[1:-1, 1:-1] = mean
    return abs(mean - old[1:-1, 1:-1]).max()


def relax(
    grid: Any, tolerance: float, limit: int, step: Callable[[Any, Any], Any], read: Callable[[Any], float]
) -> Any:
    other, steps, change = grid + 0, 0, float("inf")
    while steps < limit and change > tolerance:
        change = read(step(grid, other))
        grid, other, steps = other, grid, steps + 1
    return grid


def relaxation(make_step: Callable[[], Any], start: Any, tolerance: float, limit: int) -> Call:
    step = make_step()

    def call() -> tuple[Any, int]:
        link = PinnedLink()
        return link.down(relax(link.up(start), tolerance, limit, step, link.scalar)), link.bytes_moved

    return call


def graphed_relaxation(start: Any, tolerance: float, limit: int) -> Call:
    """Replays the compiled step from one graph for each direction, which spares Python's work at every launch."""
    step, grids = torch.compile(sweep), [start.cuda(), start.cuda()]
    graphs, changes = [torch.cuda.CUDAGraph() for _ in grids], []
    step(*grids)
    for graph, pair in zip(graphs, (grids, grids[::-1]), strict=True):
        with torch.cuda.graph(graph):
            changes.append(step(*pair))

    def call() -> tuple[Any, int]:
        link, steps, change = PinnedLink(), 0, float("inf")
        grids[1].copy_(grids[0].copy_(link.up(start)))
        while steps < limit and change > tolerance:
            graphs[steps % 2].replay()
            change, steps = link.scalar(changes[steps % 2]), steps + 1
        return link.down(grids[steps % 2]), link.bytes_moved

    return call


def upload(x: Any) -> Call:
    target, copy = torch.empty_like(x, device="cuda"), ctypes.CDLL("libcuda.so.1").cuMemcpyHtoD_v2

    def call() -> tuple[Any, int]:
        if error := copy(address(target), address(x), ctypes.c_size_t(x.nbytes)):
            raise RuntimeError(f"the copy failed with CUDA error {error}")
        link = Link()
        return link.scalar(target.sum()), x.nbytes + link.bytes_moved

    return call
