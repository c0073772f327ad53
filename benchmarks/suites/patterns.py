"""Scans, filters, histograms, argmax, sorting and sparse rows: against CUB and cuSPARSE, or NumPy on `cpu`."""

import ctypes
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from harness.data import Computed, Input, Random, Shape
from harness.gpu import torch
from harness.peers import OpenMp, Prepared, address, native
from harness.reference import library
from harness.workload import Peer, Workload
from scipy import sparse

BINS = 256
THRESHOLD = 0.5
MEAN_ROW_LENGTH = 16
# The chance that a row is longer than k falls as k to the minus this.
ROW_LENGTH_EXPONENT = 1.2


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device not in ("cpu", "cuda"):
        return
    on_gpu = device == "cuda"

    def row(
        program: str,
        reference: Callable[..., Any],
        peer: Peer,
        aims: tuple[float, float] = (0.8, 1.0),
        tolerance: float = 0,
        **inputs: Input | float,
    ) -> Workload:
        first = next(value for value in inputs.values() if isinstance(value, Input))
        return Workload(
            name=f"{program} {first.shape[0]}",
            program=program,
            inputs=inputs,
            reference=reference,
            peers=[peer],
            must=aims[0] if on_gpu else None,
            goal=aims[1],
            tolerance=tolerance,
            floor=1,
        )

    def peer(cub: Callable[..., Any], numpy: Callable[..., Any]) -> Peer:
        return Prepared(cub, "CUB") if on_gpu else OpenMp(lambda **inputs: partial(numpy, **inputs), "NumPy")

    n = 2**28 // shrink
    floats = Random((n,))
    # NumPy's running sum of so many floats stalls.
    for x, tolerance in [(Random((n,), "i32", high=8), 0), *[(floats, 1e-3)] * on_gpu]:
        scan = peer(partial(cub_map, f"scan_{x.dtype}"), lambda x: x.cumsum(dtype=x.dtype))
        yield row(f"scan_{x.dtype}", lambda x: x.cumsum(0), scan, tolerance=tolerance, x=x)
    zeros = Computed((n,), make=np.zeros)
    yield row("filter", filtered, peer(cub_filter, filtered), x=floats, threshold=THRESHOLD, kept=zeros)
    for dtype in ("u8", "i32"):
        histogram = peer(partial(cub_histogram, f"histogram_{dtype}"), counted)
        yield row(f"histogram_{dtype}", counted, histogram, x=Random((n,), dtype, high=BINS))
    yield row("argmax", lambda x: x.argmax(), peer(cub_argmax, lambda x: x.argmax()), x=floats)
    keys = Random((2**26 // shrink,), "u32", high=2**32)
    yield row("sort", in_order, peer(partial(cub_map, "sort_u32"), lambda x: np.sort(x)), (0.4, 0.9), x=keys)

    entries = 10**8 // shrink
    rows = entries // MEAN_ROW_LENGTH
    yield row(
        "sparse_matvec",
        sparse_product,
        Prepared(cusparse, "cuSPARSE") if on_gpu else OpenMp(scipy_sparse, "SciPy"),
        (0.8, 1.1),
        1e-4,
        values=Random((entries,)),
        columns=Random((entries,), "i32", high=rows),
        starts=Computed((rows + 1,), "i32", make=partial(power_law_starts, entries)),
        x=Random((rows,), seed=1),
    )


def power_law_starts(entries: int, shape: Shape) -> np.ndarray:
    ends = np.cumsum(1 + np.random.default_rng(0).pareto(ROW_LENGTH_EXPONENT, shape[0] - 1))
    return np.append(0, np.rint(ends / ends[-1] * entries))


def filtered(x: Any, threshold: float, kept: Any) -> Any:
    chosen, kept = x[x > threshold], library(kept).zeros_like(kept)
    kept[: len(chosen)] = chosen
    return {"return": len(chosen), "kept": kept}


def counted(x: Any) -> Any:
    return library(x).bincount(x, minlength=BINS)


def in_order(x: Any) -> Any:
    # PyTorch does little with unsigned integers.
    return np.sort(x) if isinstance(x, np.ndarray) else x.double().sort().values


def sparse_product(values: Any, columns: Any, starts: Any, x: Any) -> Any:
    terms = values * x[columns]
    totals = library(x).concatenate([terms[:1] * 0, terms.cumsum(0)])
    return totals[starts[1:]] - totals[starts[:-1]]


def cub(name: str, results: Any, x: Any, *more: Any) -> Callable[[], Any]:
    """A function of native/cub.cu, with its temporary storage ready."""
    function, size = native("cub.cu")[name], ctypes.c_size_t()

    def call(storage: Any) -> Any:
        values = [storage, ctypes.byref(size), x, len(x), *more]
        if error := function(*(address(value) if torch.is_tensor(value) else value for value in values)):
            raise RuntimeError(f"CUB failed with CUDA error {error}")
        return results

    call(None)
    return partial(call, x.new_empty(size.value, dtype=torch.uint8))


def cub_map(name: str, x: Any) -> Callable[[], Any]:
    out = torch.empty_like(x)
    return cub(name, out, x, out)


def cub_filter(x: Any, threshold: float, kept: Any) -> Callable[[], Any]:
    count = x.new_zeros((), dtype=torch.int32)
    return cub("filter", {"return": count, "kept": kept}, x, ctypes.c_float(threshold), kept, count)


def cub_histogram(name: str, x: Any) -> Callable[[], Any]:
    counts = x.new_zeros(BINS, dtype=torch.int32)
    return cub(name, counts, x, counts, BINS)


def cub_argmax(x: Any) -> Callable[[], Any]:
    index = x.new_zeros((), dtype=torch.int64)
    return cub("argmax", index, x, x.new_zeros(()), index)


def cusparse(values: Any, columns: Any, starts: Any, x: Any) -> Callable[[], Any]:
    """PyTorch hands the 32-bit arrays to `cusparseSpMV` as they are."""
    matrix, out = torch.sparse_csr_tensor(starts, columns, values, (len(x), len(x))), torch.zeros_like(x)
    return partial(torch.addmv, out, matrix, x, beta=0, out=out)


def scipy_sparse(values: Any, columns: Any, starts: Any, x: Any) -> Callable[[], Any]:
    return partial(sparse.csr_array((values, columns, starts), (len(x), len(x))).dot, x)
