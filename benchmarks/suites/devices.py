"""A map over arrays of four times the memory limit, as a whole call from the host, against the link's pinned rate."""

from collections.abc import Callable, Iterator
from typing import Any

from harness.data import Random
from harness.gpu import torch
from harness.peers import FromHost
from harness.workload import Workload


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device != "cuda":
        return
    n = 2**27 // shrink
    arrays = 2 * 4 * n
    yield Workload(
        name=f"saxpy in batches, {arrays >> 20} MiB under a limit of {arrays // 4 >> 20} MiB",
        program="saxpy",
        inputs={"a": 1.5, "x": Random((n,)), "y": Random((n,), seed=1)},
        reference=lambda a, x, y: {"y": y + a * x},
        peers=[FromHost(pinned_copies, "the same copies, from and to pinned memory")],
        must=0.7,
        goal=0.9,
        tolerance=1e-6,
        flags=["--device-memory", str(arrays // 4)],
        from_host=True,
    )


def pinned_copies(a: float, x: Any, y: Any) -> Callable[[], tuple[Any, int]]:
    """One copy after another, of whole arrays that are pinned already."""
    sources = [x.pin_memory(), y.pin_memory()]
    targets = [torch.empty_like(source, device="cuda") for source in sources]
    result = torch.empty_like(y).pin_memory()

    def call() -> tuple[Any, int]:
        for target, source in zip(targets, sources, strict=True):
            target.copy_(source, non_blocking=True)
        return {"y": result.copy_(targets[1].add_(targets[0], alpha=a))}, x.nbytes + 2 * y.nbytes

    return call
