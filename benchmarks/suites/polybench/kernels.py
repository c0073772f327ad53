"""Each kernel's sizes and data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from harness.data import Computed, Input, Random, Shape
from harness.workload import BENCHMARKS

Results = Mapping[str, np.ndarray]

BRIEF_STEPS = 24
SMALLEST_SIZE = 12
FACTORS = {"alpha": 1.5, "beta": 1.2}


@dataclass(frozen=True)
class Kernel:
    name: str
    large: Shape
    extra_large: Shape
    # From the sizes to the entry point's parameters in order, then its results under hetc's names.
    data: Callable[..., dict[str, Input | float]]
    # The results and `mut` parameters that are compared, in the order in which a reference or a peer gives them.
    compared: tuple[str, ...] = ("return",)
    tolerance: float = 1e-10
    # The most that `n` may be for NumPy to take only seconds.
    brief_size: int | None = None

    @property
    def function(self) -> str:
        """The name of its reference and its peers."""
        return {"2mm": "two_products", "3mm": "three_products"}.get(self.name, self.name.replace("-", "_"))

    @property
    def source(self) -> Path:
        return BENCHMARKS / "polybench" / f"{self.name}.het"

    def problem(self, on_gpu: bool, shrink: int) -> "Problem":
        sizes = (max(size // shrink, SMALLEST_SIZE) for size in (self.extra_large if on_gpu else self.large))
        return Problem(self, dict(zip(signature(self.data).parameters, sizes, strict=True)))

    def brief(self, whole: "Problem") -> "Problem":
        """As much of the problem as NumPy solves in seconds."""
        limits = {"steps": BRIEF_STEPS, "n": self.brief_size}
        return replace(whole, sizes={name: min(size, limits.get(name) or size) for name, size in whole.sizes.items()})


@dataclass(frozen=True)
class Problem:
    kernel: Kernel
    sizes: dict[str, int]

    @property
    def steps(self) -> int:
        return self.sizes.get("steps", 1)

    @property
    def data(self) -> dict[str, Input | float]:
        return self.kernel.data(**self.sizes)

    def arguments(self, convert: Callable[[Input], Any]) -> dict[str, Any]:
        """The parameters, with each array in the form that `convert` gives it."""
        given = {name: value for name, value in self.data.items() if not name.startswith("return")}
        return {name: convert(value) if isinstance(value, Input) else value for name, value in given.items()}

    def named(self, results: Any, convert: Callable[[Any], np.ndarray] = np.asarray) -> Results:
        arrays = map(convert, results if isinstance(results, tuple) else [results])
        return dict(zip(self.kernel.compared, arrays, strict=True))


def uniform(**shapes: Shape | int) -> dict[str, Input]:
    """Arrays that differ from one another, with elements from 0 to 1."""
    listed = enumerate(shapes.items())
    return {
        name: Random(shape if isinstance(shape, tuple) else (shape,), "f64", seed=at) for at, (name, shape) in listed
    }


def returned(*shapes: Shape, dtype: str = "f64") -> dict[str, Input]:
    return {f"return{at if len(shapes) > 1 else ''}": Input(shape, dtype) for at, shape in enumerate(shapes)}


def made(make: Callable[[Shape], np.ndarray], *shape: int) -> Input:
    return Computed(shape, "f64", make=make)


def dominant(shape: Shape) -> np.ndarray:
    """Well conditioned, and elimination would choose no pivot off its diagonal."""
    matrix = np.random.default_rng(0).uniform(-1, 1, shape)
    np.fill_diagonal(matrix, 4 * max(shape) ** 0.5)
    return matrix


def lower_dominant(shape: Shape) -> np.ndarray:
    """Also the lower triangle of a positive definite matrix."""
    return np.tril(dominant(shape))


def autocorrelation(shape: Shape) -> np.ndarray:
    """Of a random signal, from lag 1 on. It does not decay, so the recurrence meets no subnormal number."""
    signal = np.random.default_rng(0).standard_normal(4 * shape[0])
    lags = np.correlate(signal, signal[: 3 * shape[0]], "valid")[1 : shape[0] + 1]
    return np.asarray(lags / (4 * signal @ signal))


def statistics(m: int, n: int) -> dict[str, Input | float]:
    return {**uniform(data=(n, m)), **returned((m, m))}


def grids(steps: int, shape: Shape) -> dict[str, Input | float]:
    return {"steps": steps, **uniform(a=shape, b=shape)}


KERNELS = [
    Kernel("correlation", (1200, 1400), (2600, 3000), statistics),
    Kernel("covariance", (1200, 1400), (2600, 3000), statistics),
    Kernel(
        "2mm",
        (800, 900, 1100, 1200),
        (1600, 1800, 2200, 2400),
        lambda ni, nj, nk, nl: {**FACTORS, **uniform(a=(ni, nk), b=(nk, nj), c=(nj, nl), d=(ni, nl))},
        ("d",),
    ),
    Kernel(
        "3mm",
        (800, 900, 1000, 1100, 1200),
        (1600, 1800, 2000, 2200, 2400),
        lambda ni, nj, nk, nl, nm: {**uniform(a=(ni, nk), b=(nk, nj), c=(nj, nm), d=(nm, nl)), **returned((ni, nl))},
    ),
    Kernel("atax", (1900, 2100), (1800, 2200), lambda m, n: {**uniform(a=(m, n), x=n), **returned((n,))}),
    Kernel(
        "bicg",
        (1900, 2100),
        (1800, 2200),
        lambda m, n: {**uniform(a=(n, m), p=m, r=n), **returned((m,), (n,))},
        ("return0", "return1"),
    ),
    Kernel(
        "doitgen", (140, 150, 160), (220, 250, 270), lambda nq, nr, np: {**uniform(a=(nr, nq, np), c4=(np, np))}, ("a",)
    ),
    Kernel("mvt", (2000,), (4000,), lambda n: {**uniform(a=(n, n), x1=n, x2=n, y1=n, y2=n)}, ("x1", "x2")),
    Kernel(
        "gemm",
        (1000, 1100, 1200),
        (2000, 2300, 2600),
        lambda ni, nj, nk: {**FACTORS, **uniform(a=(ni, nk), b=(nk, nj), c=(ni, nj))},
        ("c",),
    ),
    Kernel(
        "gemver",
        (2000,),
        (4000,),
        lambda n: {**FACTORS, **uniform(a=(n, n), u1=n, v1=n, u2=n, v2=n, w=n, x=n, y=n, z=n)},
        ("a", "x", "w"),
    ),
    Kernel("gesummv", (1300,), (2800,), lambda n: {**FACTORS, **uniform(a=(n, n), b=(n, n), x=n), **returned((n,))}),
    Kernel(
        "symm", (1000, 1200), (2000, 2600), lambda m, n: {**FACTORS, **uniform(a=(m, m), b=(m, n), c=(m, n))}, ("c",)
    ),
    Kernel(
        "syr2k", (1000, 1200), (2000, 2600), lambda m, n: {**FACTORS, **uniform(a=(n, m), b=(n, m), c=(n, n))}, ("c",)
    ),
    Kernel("syrk", (1000, 1200), (2000, 2600), lambda m, n: {**FACTORS, **uniform(a=(n, m), c=(n, n))}, ("c",)),
    Kernel("trmm", (1000, 1200), (2000, 2600), lambda m, n: {"alpha": 1.5, **uniform(a=(m, m), b=(m, n))}, ("b",)),
    Kernel("cholesky", (2000,), (4000,), lambda n: {"a": made(lower_dominant, n, n)}, ("a",)),
    Kernel("durbin", (2000,), (4000,), lambda n: {"r": made(autocorrelation, n), **returned((n,))}),
    Kernel(
        "gramschmidt",
        (1000, 1200),
        (2000, 2600),
        lambda m, n: {"a": made(dominant, m, n), **returned((m, n), (n, n))},
        ("return0", "return1"),
    ),
    Kernel("lu", (2000,), (4000,), lambda n: {"a": made(dominant, n, n)}, ("a",)),
    Kernel("ludcmp", (2000,), (4000,), lambda n: {"a": made(dominant, n, n), **uniform(b=n), **returned((n,))}),
    Kernel("trisolv", (2000,), (4000,), lambda n: {"l": made(lower_dominant, n, n), **uniform(b=n), **returned((n,))}),
    Kernel(
        "deriche",
        (4096, 2160),
        (7680, 4320),
        lambda w, h: {"alpha": 0.25, "image": Random((w, h)), **returned((w, h), dtype="f32")},
        tolerance=1e-4,
    ),
    Kernel(
        "floyd-warshall",
        (2800,),
        (5600,),
        lambda n: {"path": Random((n, n), "i32", low=1, high=10**6)},
        ("path",),
        tolerance=0,
        brief_size=701,
    ),
    Kernel(
        "nussinov",
        (2500,),
        (5500,),
        lambda n: {"bases": Random((n,), "i8", high=4), **returned((n, n), dtype="i32")},
        tolerance=0,
        brief_size=901,
    ),
    # Each half step multiplies by about n² / steps, and the next divides again.
    Kernel("adi", (500, 1000), (1000, 2000), lambda steps, n: {"steps": steps, **uniform(u=(n, n))}, ("u",), 1e-6),
    Kernel(
        "fdtd-2d",
        (500, 1000, 1200),
        (1000, 2000, 2600),
        lambda steps, nx, ny: {**uniform(source=steps, ex=(nx, ny), ey=(nx, ny), hz=(nx, ny))},
        ("ex", "ey", "hz"),
    ),
    Kernel("heat-3d", (500, 120), (1000, 200), lambda steps, n: grids(steps, (n, n, n)), ("a", "b")),
    Kernel("jacobi-1d", (500, 2000), (1000, 4000), lambda steps, n: grids(steps, (n,)), ("a", "b")),
    Kernel("jacobi-2d", (500, 1300), (1000, 2800), lambda steps, n: grids(steps, (n, n)), ("a", "b")),
    Kernel("seidel-2d", (500, 2000), (1000, 4000), lambda steps, n: {"steps": steps, **uniform(a=(n, n))}, ("a",)),
]
