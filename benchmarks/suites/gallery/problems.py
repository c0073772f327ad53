"""The call that is timed for each program of the gallery."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured

VEC3 = [("x", "f4"), ("y", "f4"), ("z", "f4")]
BODY = np.dtype([("position", VEC3), ("velocity", VEC3), ("mass", "f4")])
SPHERE = np.dtype([("centre", VEC3), ("radius", "f4"), ("colour", VEC3), ("mirror", "f4")])
COMPLEX = np.dtype([("re", "f4"), ("im", "f4")])
SALE = np.dtype([("store", "i4"), ("quantity", "i4"), ("price", "f4")])


@dataclass(frozen=True)
class Problem:
    size: str
    # The name of the entry point, of its answer and of its peers' functions.
    entry: str
    arguments: dict[str, Any]
    # The peers take these after the arguments, and then room for the results and so many bytes of each scratch array.
    sizes: Sequence[int] = ()
    scratch: Sequence[int] = ()
    results: Sequence[str] = field(default=("return",))
    # The most that |result - answer| / (|answer| + floor) may be.
    tolerance: float = 1e-4
    floor: float = 1
    # The part of the elements that may be beyond that, since rounding decides a branch.
    outliers: float = 0


def uniform(low: Any, high: Any, *shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def blur(shrink: int) -> Problem:
    shape, radius = (2048 // shrink, 2048, 3), 15
    arguments = {"image": uniform(0, 256, *shape).astype(np.uint8), "radius": radius}
    scratch = [4 * (2 * radius + 1) ** 2]
    return Problem(f"{shape[0]}x2048, 31x31", "blur", arguments, shape, scratch, outliers=1e-3)


def mandelbrot(shrink: int) -> Problem:
    size = round(2048 / shrink**0.5)
    return Problem(f"{size}x{size}, 1000 steps", "mandelbrot", {"size": size, "limit": 1000}, outliers=1e-3)


def nbody(shrink: int) -> Problem:
    n = round(32768 / shrink**0.5)
    arguments = {"bodies": unstructured_to_structured(uniform(0, 1, n, 7), BODY), "dt": 1e-4, "steps": 2}
    return Problem(f"{n}, 2 steps", "simulate", arguments, [n], results=["bodies"])


def black_scholes(shrink: int) -> Problem:
    n = 2**26 // shrink
    options = {"spot": uniform(5, 30, n), "strike": uniform(1, 100, n, seed=1), "years": uniform(0.25, 10, n, seed=2)}
    return Problem(str(n), "black_scholes", options | {"rate": 0.02, "volatility": 0.3}, [n], results=["call", "put"])


def monte_carlo(shrink: int) -> Problem:
    paths = 2**20 // shrink
    arguments = {"spot": 100.0, "strike": 100.0, "rate": 0.05, "volatility": 0.2, "paths": paths, "steps": 64}
    return Problem(f"{paths}x64", "monte_carlo", arguments, results=["price", "error"], floor=0)


def dft(shrink: int) -> Problem:
    n = round(32768 / shrink**0.5)
    return Problem(
        str(n), "dft", {"signal": unstructured_to_structured(uniform(-1, 1, n, 2), COMPLEX)}, [n], floor=n**0.5
    )


def kmeans(shrink: int) -> Problem:
    n, dims, k = 2**20 // shrink, 16, 64
    arguments = {"points": uniform(0, 1, n, dims), "k": k, "rounds": 10}
    scratch, results = [4 * k * dims, 4 * k], ["centres", "labels"]
    return Problem(
        f"{n}x16, 64 centres, 10 rounds", "kmeans", arguments, [n, dims], scratch, results, 1e-3, outliers=1e-2
    )


def hierarchical(shrink: int) -> Problem:
    n = round(2048 / shrink ** (1 / 3))
    scratch = [4 * n * n, 4 * n, 4 * n]
    return Problem(f"{n}x8", "cluster", {"points": uniform(0, 1, n, 8)}, [n, 8], scratch, outliers=1e-2)


def raytracer(shrink: int) -> Problem:
    height, width = (round(side / shrink**0.5) for side in (1080, 1920))
    spheres = uniform([-5, -1, 6, 0.2, 0, 0, 0, 0], [5, 2, 16, 0.6, 1, 1, 1, 0.8], 64, 8)
    spheres[0] = [0, -101, 6, 100, 0.7, 0.7, 0.7, 0.2]
    arguments = {"spheres": unstructured_to_structured(spheres, SPHERE), "height": height, "width": width}
    # One level of 255 is within the tolerance.
    return Problem(
        f"{height}x{width}, 64 spheres", "render", arguments, [64], tolerance=1e-3, floor=1000, outliers=1e-2
    )


def group_by(shrink: int) -> Problem:
    n, stores = 2**26 // shrink, 1000
    arguments = {"sales": unstructured_to_structured(uniform(0, [stores - 0.5, 100, 50], n, 3), SALE), "least": 50}
    results = ["store", "count", "revenue"]
    return Problem(f"{n}, 1000 groups", "bulk_sales", arguments, [n], [8 * stores] * 2, results, 1e-9)


# Each has the name of its file in examples/, and divides its work by `shrink`.
PROBLEMS: list[Callable[[int], Problem]] = [
    blur,
    mandelbrot,
    nbody,
    black_scholes,
    monte_carlo,
    dft,
    kmeans,
    hierarchical,
    raytracer,
    group_by,
]
