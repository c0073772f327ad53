"""The kernels in vectorised JAX, for `jit`. Sizes, steps and factors are constants."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg

from . import references

two_products = references.two_products
three_products = references.three_products
atax = references.atax
bicg = references.bicg
doitgen = references.doitgen
mvt = references.mvt
gemm = references.gemm
gemver = references.gemver
gesummv = references.gesummv


def correlation(data: Any) -> Any:
    return jnp.corrcoef(data, rowvar=False)


def covariance(data: Any) -> Any:
    return jnp.cov(data, rowvar=False)


def symm(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    return gemm(alpha, beta, jnp.tril(a) + jnp.tril(a, -1).T, b, c)


def syr2k(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    product = a @ b.T
    return jnp.where(jnp.tri(len(c), dtype=bool), alpha * (product + product.T) + beta * c, c)


def syrk(alpha: float, beta: float, a: Any, c: Any) -> Any:
    return jnp.where(jnp.tri(len(c), dtype=bool), gemm(alpha, beta, a, a.T, c), c)


def trmm(alpha: float, a: Any, b: Any) -> Any:
    return gemm(alpha, alpha, jnp.tril(a, -1).T, b, b)


def cholesky(a: Any) -> Any:
    return lax.linalg.cholesky(a, symmetrize_input=False)


def durbin(r: Any) -> Any:
    at = jnp.arange(len(r))

    def step(k: Any, state: Any) -> Any:
        y, alpha, beta = state
        beta *= 1 - alpha * alpha
        mirrored = jnp.where(at < k, y[k - 1 - at], 0)
        alpha = -(r[k] + r @ mirrored) / beta
        return jnp.where(at == k, alpha, y + alpha * mirrored), alpha, beta

    return lax.fori_loop(0, len(r), step, (jnp.zeros_like(r), 0.0, 1.0), unroll=8)[0]


def gramschmidt(a: Any) -> Any:
    q, r = jnp.linalg.qr(a)
    signs = jnp.sign(r.diagonal())
    return q * signs, r * signs[:, None]


def lu(a: Any) -> Any:
    return linalg.lu_factor(a)[0]


def ludcmp(a: Any, b: Any) -> Any:
    return jnp.linalg.solve(a, b)


def trisolv(l: Any, b: Any) -> Any:
    return linalg.solve_triangular(l, b, lower=True)


def deriche(alpha: float, image: Any) -> Any:
    a1, a2, a3, a4, b1, b2 = references.deriche_coefficients(alpha)

    def step(earlier: Any, row: Any) -> Any:
        filtered = row + b1 * earlier[0] + b2 * earlier[1]
        return (filtered, earlier[0]), filtered

    for _ in range(2):
        x = jnp.pad(image.T, ((1, 2), (0, 0)))
        both_ways = jnp.stack([a1 * x[1:-2] + a2 * x[:-3], (a3 * x[2:-1] + a4 * x[3:])[::-1]], axis=1)
        y = lax.scan(step, (jnp.zeros_like(both_ways[0]),) * 2, both_ways, unroll=16)[1]
        image = y[:, 0] + y[::-1, 1]
    return image


def floyd_warshall(path: Any) -> Any:
    return lax.fori_loop(0, len(path), lambda k, path: jnp.minimum(path, path[:, k, None] + path[k]), path)


def nussinov(bases: Any) -> Any:
    """A diagonal at a time. `starting[d, i]` and `ending[n - 1 - d, i + d]` both hold the table's `[i, i + d]`."""
    n = len(bases)
    at = jnp.arange(n)

    def step(span: Any, tables: Any) -> Any:
        starting, ending = tables
        split = (starting + lax.dynamic_slice(ending, (n - span, span), (n, n))).max(axis=0)
        paired = jnp.roll(starting[span - 2], -1) + (bases + jnp.roll(bases, -span) == 3)
        best = jnp.where(at + span < n, jnp.maximum(split, paired), 0)
        return starting.at[span].set(best), lax.dynamic_update_slice(ending, best[None], (n - 1 - span, span))

    starting, _ = lax.fori_loop(2, n, step, (jnp.zeros((n, n), jnp.int32), jnp.zeros((2 * n, 2 * n), jnp.int32)))
    return jnp.triu(starting[at - at[:, None], at[:, None]])


def adi(steps: int, u: Any) -> Any:
    """All steps share two matrices, so each solve is a product. With `tridiagonal_solve` a GPU gave wrong answers."""

    def inverse(implicit: float) -> Any:
        ones = partial(jnp.eye, len(u) - 2, dtype=u.dtype)
        return jnp.linalg.inv((1 + 2 * implicit) * ones() - implicit * (ones(k=1) + ones(k=-1)))

    def sweep(source: Any, target: Any, implicit: float, explicit: float) -> Any:
        at = jnp.arange(len(u) - 2)[:, None]
        right = references.adi_right_side(source, explicit) + implicit * ((at == 0) | (at == len(at) - 1))
        return target.at[:, 1:-1].set(jnp.pad(inverses[implicit] @ right, ((1, 1), (0, 0)), constant_values=1))

    down, across = references.adi_rates(steps, len(u))
    inverses = {rate: inverse(rate) for rate in (down, across)}
    return lax.fori_loop(0, steps, lambda _, u: sweep(sweep(u, u, down, across).T, u.T, across, down).T, u)


def fdtd_2d(source: Any, ex: Any, ey: Any, hz: Any) -> Any:
    def step(fields: Any, value: Any) -> Any:
        ex, ey, hz = fields
        ey = ey.at[0].set(value).at[1:].set(ey[1:] - 0.5 * (hz[1:] - hz[:-1]))
        ex = ex.at[:, 1:].set(ex[:, 1:] - 0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return (ex, ey, hz - jnp.pad(0.7 * curl, (0, 1))), None

    return lax.scan(step, (ex, ey, hz), source)[0]


def there_and_back(stencil: Any, steps: int, a: Any, b: Any) -> Any:
    inner = (slice(1, -1),) * a.ndim

    def step(_: Any, grids: Any) -> Any:
        b = grids[1].at[inner].set(stencil(grids[0]))
        return grids[0].at[inner].set(stencil(b)), b

    return lax.fori_loop(0, steps, step, (a, b), unroll=8 if a.ndim == 1 else 1)


heat_3d = partial(there_and_back, references.heated)
jacobi_1d = partial(there_and_back, references.averaged_1d)
jacobi_2d = partial(there_and_back, references.averaged_2d)


def seidel_2d(steps: int, a: Any) -> Any:
    """All sweeps as one wavefront: sweep t reaches the inner point (i, j) at time 4 t + 2 i + j."""
    n = len(a) - 2

    def advance(time: Any, a: Any) -> Any:
        at = jnp.arange(-1, n + 1, dtype=jnp.int32)
        is_inner, since = (at >= 0) & (at < n), time.astype(jnp.int32) - 2 * at[:, None] - at
        is_due = is_inner[:, None] & is_inner & (since >= 0) & (since < 4 * steps) & (since & 3 == 0)
        around = sum(a[i : i + n, j : j + n] for i in range(3) for j in range(3))
        return jnp.where(is_due, jnp.pad(around / 9, 1), a)

    # With two in a turn, the grid goes there and back instead of being copied.
    return lax.fori_loop(0, 4 * steps + 3 * n, advance, a, unroll=2)
