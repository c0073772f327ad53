"""What each program of the gallery should give, in f64, by NumPy and SciPy and where possible by another method.

Each takes the entry point's arguments, and gives its results in order. A struct is one more axis.
"""

from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from scipy import ndimage, special
from scipy.cluster import hierarchy, vq
from scipy.spatial.distance import cdist

Results = list[Any]

TO_SUN = np.array([-0.48, 0.64, -0.6])


def numbers(array: Any) -> Any:
    array = np.asarray(array)
    return structured_to_unstructured(array, np.dtype(float)) if array.dtype.names else array.astype(float)


def blur(image: Any, radius: int) -> Results:
    smooth = ndimage.gaussian_filter(numbers(image), (2 * radius + 1) / 6, mode="nearest", radius=radius, axes=(0, 1))
    return [np.rint(smooth)]


def mandelbrot(size: int, limit: int) -> Results:
    along = np.arange(size) * (3 / size)
    c = np.add.outer(1j * (along - 1.5), along - 2).ravel()
    steps, z, left = np.full(c.size, limit), np.zeros_like(c), np.arange(c.size)
    for step in range(limit):
        stays = z.real**2 + z.imag**2 <= 4
        steps[left[~stays]] = step
        c, left = c[stays], left[stays]
        z = z[stays] ** 2 + c
    return [steps.reshape(size, size)]


def simulate(bodies: Any, dt: float, steps: int) -> Results:
    state = numbers(bodies)
    position, velocity, mass = state[:, :3], state[:, 3:6], state[:, 6]
    for _ in range(steps):
        for start in range(0, len(state), 64):
            own = position[start : start + 64]
            squared = cdist(own, position, "sqeuclidean") + 0.01
            pulls = mass / (squared * np.sqrt(squared))
            velocity[start : start + 64] += dt * (pulls @ position - pulls.sum(1, keepdims=True) * own)
        position += dt * velocity
    return [state]


def black_scholes(spot: Any, strike: Any, years: Any, rate: float, volatility: float) -> Results:
    spot, strike, years = map(numbers, (spot, strike, years))
    first = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / (volatility * np.sqrt(years))
    second, present = first - volatility * np.sqrt(years), strike * np.exp(-rate * years)
    return [sign * (spot * special.ndtr(sign * first) - present * special.ndtr(sign * second)) for sign in (1, -1)]


def normals(seed: int, index: Any) -> Any:
    """Those of std/random.het, for a seed and indices of 32 bits."""
    low = 0xFFFFFFFF
    a = index.astype(np.uint64)
    b = c = d = a * 0
    for turn in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = second >> 32 ^ b ^ (seed + turn * 0x9E3779B9) & low, second & low
        c, d = first >> 32 ^ d ^ turn * 0xBB67AE85 & low, first & low
    return np.sqrt(-2 * np.log1p((b >> 8) / -(2.0**24))) * np.cos(2 * np.pi * (d >> 8) / 2.0**24)


def monte_carlo(spot: float, strike: float, rate: float, volatility: float, paths: int, steps: int) -> Results:
    walk, average = np.zeros(paths), np.zeros(paths)
    for step in range(steps):
        walk += normals(2024, np.arange(paths) * steps + step) / np.sqrt(steps)
        average += spot * np.exp((rate - volatility**2 / 2) * (step + 1) / steps + volatility * walk) / steps
    payoffs = np.maximum(average - strike, 0) * np.exp(-rate)
    return [payoffs.mean(), payoffs.std() / np.sqrt(paths)]


def dft(signal: Any) -> Results:
    spectrum = np.fft.fft(numbers(signal) @ [1, 1j])
    return [np.stack([spectrum.real, spectrum.imag], -1)]


def kmeans(points: Any, k: int, rounds: int) -> Results:
    return list(vq.kmeans2(numbers(points), numbers(points[:k]), rounds, minit="matrix"))


def cluster(points: Any) -> Results:
    return [hierarchy.linkage(numbers(points), "average")]


def unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def reaches(points: Any, directions: Any, spheres: Any) -> Any:
    """For each ray and each sphere."""
    along = directions @ spheres[:, :3].T - (points * directions).sum(-1, keepdims=True)
    inside = spheres[:, 3] ** 2 - cdist(points, spheres[:, :3], "sqeuclidean") + along**2
    return np.where((along > 0) & (inside > 0), along - np.sqrt(abs(inside)), np.inf)


def light_along(points: Any, directions: Any, spheres: Any, bounces: int) -> Any:
    if bounces == 0:
        return np.zeros_like(points)
    light = [0.7, 0.8, 1] - np.maximum(directions[:, 1:2], 0) * [0.6, 0.5, 0]
    distances = reaches(points, directions, spheres)
    hits = np.isfinite(distances).any(1)
    met, directions = spheres[distances[hits].argmin(1)], directions[hits]
    points = points[hits] + distances[hits].min(1, keepdims=True) * directions
    outwards, colour, mirror = unit(points - met[:, :3]), met[:, 4:7], met[:, 7:]
    sun = np.maximum(outwards @ TO_SUN, 0) * np.isinf(reaches(points, TO_SUN, spheres)).all(1)
    onwards = directions - 2 * (directions * outwards).sum(1, keepdims=True) * outwards
    reflected = light_along(points, onwards, spheres, bounces - 1)
    light[hits] = (1 - mirror) * (0.15 + 0.85 * sun[:, None]) * colour + mirror * reflected
    return light


def render(spheres: Any, height: int, width: int) -> Results:
    def row(y: int) -> Any:
        towards = np.stack(np.broadcast_arrays(np.arange(width) - width // 2, height // 2 - y, width), -1)
        return light_along(np.zeros((width, 3)), unit(towards), numbers(spheres), 4)

    return [np.minimum(np.rint(255 * np.sqrt([row(y) for y in range(height)])), 255)]


def bulk_sales(sales: Any, least: int) -> Results:
    chosen = sales[sales["quantity"] >= least]
    stores, groups, counts = np.unique(chosen["store"], return_inverse=True, return_counts=True)
    return [stores, counts, np.bincount(groups, chosen["quantity"] * numbers(chosen["price"]))]
