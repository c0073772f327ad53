"""Each kernel's answer from NumPy or SciPy. A function may change its arguments.

Those that need only operators and methods also serve JAX and PyTorch.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg, signal
from scipy.sparse import csgraph


def correlation(data: Any) -> Any:
    return np.corrcoef(data.T)


def covariance(data: Any) -> Any:
    return np.cov(data.T)


def two_products(alpha: float, beta: float, a: Any, b: Any, c: Any, d: Any) -> Any:
    return alpha * (a @ b @ c) + beta * d


def three_products(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a @ b) @ (c @ d)


def atax(a: Any, x: Any) -> Any:
    return (a @ x) @ a


def bicg(a: Any, p: Any, r: Any) -> Any:
    return r @ a, a @ p


def doitgen(a: Any, c4: Any) -> Any:
    return a @ c4


def mvt(a: Any, x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
    return x1 + a @ y1, x2 + y2 @ a


def gemm(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    return alpha * (a @ b) + beta * c


def gemver(
    alpha: float, beta: float, a: Any, u1: Any, v1: Any, u2: Any, v2: Any, w: Any, x: Any, y: Any, z: Any
) -> Any:
    a = a + u1[:, None] * v1 + u2[:, None] * v2
    x = x + beta * (y @ a) + z
    return a, x, w + alpha * (a @ x)


def gesummv(alpha: float, beta: float, a: Any, b: Any, x: Any) -> Any:
    return alpha * (a @ x) + beta * (b @ x)


def symm(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    return linalg.blas.dsymm(alpha, a, b, beta, c, lower=True)


def syr2k(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    return linalg.blas.dsyr2k(alpha, a, b, beta, c, lower=True)


def syrk(alpha: float, beta: float, a: Any, c: Any) -> Any:
    return linalg.blas.dsyrk(alpha, a, beta, c, lower=True)


def trmm(alpha: float, a: Any, b: Any) -> Any:
    return linalg.blas.dtrmm(alpha, a, b, lower=True, trans_a=True, diag=True)


def cholesky(a: Any) -> Any:
    return linalg.cholesky(a, lower=True)


def durbin(r: Any) -> Any:
    return linalg.solve_toeplitz(np.append(1, r[:-1]), -r)


def gramschmidt(a: Any) -> Any:
    """With more columns than rows, the loops go on to normalise rounding noise, which this leaves out."""
    q, r = np.linalg.qr(a)
    signs = np.sign(r.diagonal())
    return q * signs, r * signs[:, None]


def lu(a: Any) -> Any:
    return linalg.lu_factor(a)[0]


def ludcmp(a: Any, b: Any) -> Any:
    return np.linalg.solve(a, b)


def trisolv(l: Any, b: Any) -> Any:
    return linalg.solve_triangular(l, b, lower=True)


def deriche_coefficients(alpha: float) -> tuple[float, ...]:
    """a1 to a4, b1 and b2."""
    decay = math.exp(-alpha)
    k = (1 - decay) ** 2 / (1 + 2 * alpha * decay - decay**-2)
    return k, k * decay * (alpha - 1), k * decay * (alpha + 1), -k * decay**2, 2**-alpha, -(decay**2)


def deriche(alpha: float, image: Any) -> Any:
    a1, a2, a3, a4, b1, b2 = deriche_coefficients(alpha)
    for _ in range(2):
        forwards = signal.lfilter([a1, a2], [1, -b1, -b2], image)
        image = (forwards + signal.lfilter([0, a3, a4], [1, -b1, -b2], image[:, ::-1])[:, ::-1]).T
    return image


def floyd_warshall(path: Any) -> Any:
    lengths = csgraph.floyd_warshall(path)
    # The loops count no empty path, so they find the shortest way round from each vertex.
    np.fill_diagonal(lengths, (path + lengths.T).min(axis=1))
    return lengths


def nussinov(bases: Any) -> Any:
    n = len(bases)
    table = np.zeros((n, n), np.int32)
    for span in range(2, n):
        i = np.arange(n - span)
        j, k = i + span, i + np.arange(span)[:, None]
        paired = table[i + 1, j - 1] + (bases[i] + bases[j] == 3)
        table[i, j] = np.maximum(paired, (table[i, k] + table[k + 1, j]).max(axis=0))
    return table


def adi_rates(steps: int, n: int) -> tuple[float, float]:
    """Half of the diffusion numbers down the columns and across the rows."""
    return n * n / steps, n * n / steps / 2


def adi_right_side(u: Any, explicit: float) -> Any:
    """For the systems down the inner columns, before the boundary's part."""
    return explicit * (u[1:-1, :-2] + u[1:-1, 2:]) + (1 - 2 * explicit) * u[1:-1, 1:-1]


def adi(steps: int, u: Any) -> Any:
    def sweep(source: Any, target: Any, implicit: float, explicit: float) -> None:
        right = adi_right_side(source, explicit)
        right[[0, -1]] += implicit
        bands = np.outer([-implicit, 1 + 2 * implicit], np.ones(len(right)))
        target[1:-1, 1:-1] = linalg.solveh_banded(bands, right, check_finite=False)
        target[[0, -1], 1:-1] = 1

    (down, across), v = adi_rates(steps, len(u)), np.zeros_like(u)
    for _ in range(steps):
        sweep(u, v, down, across)
        sweep(v.T, u.T, across, down)
    return u


def fdtd_2d(source: Any, ex: Any, ey: Any, hz: Any) -> Any:
    for value in source:
        ey[0] = value
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return ex, ey, hz


def heated(a: Any) -> Any:
    along = a[2:, 1:-1, 1:-1] + a[:-2, 1:-1, 1:-1] + a[1:-1, 2:, 1:-1] + a[1:-1, :-2, 1:-1]
    return 0.125 * (along + a[1:-1, 1:-1, 2:] + a[1:-1, 1:-1, :-2]) + 0.25 * a[1:-1, 1:-1, 1:-1]


def averaged_1d(a: Any) -> Any:
    return 0.33333 * (a[:-2] + a[1:-1] + a[2:])


def averaged_2d(a: Any) -> Any:
    return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])


def there_and_back(stencil: Any, steps: int, a: Any, b: Any) -> Any:
    inner = (slice(1, -1),) * a.ndim
    for _ in range(steps):
        b[inner] = stencil(a)
        a[inner] = stencil(b)
    return a, b


def heat_3d(steps: int, a: Any, b: Any) -> Any:
    return there_and_back(heated, steps, a, b)


def jacobi_1d(steps: int, a: Any, b: Any) -> Any:
    return there_and_back(averaged_1d, steps, a, b)


def jacobi_2d(steps: int, a: Any, b: Any) -> Any:
    return there_and_back(averaged_2d, steps, a, b)


def seidel_2d(steps: int, a: Any) -> Any:
    """Along a row, the update is a recursive filter of first order."""
    for _ in range(steps):
        for above, row, below in zip(a, a[1:], a[2:], strict=False):
            beside = above + below
            known = beside[:-2] + beside[1:-1] + beside[2:] + row[1:-1] + row[2:]
            known[0] += row[0]
            row[1:-1] = signal.lfilter([1 / 9], [1, -1 / 9], known)
    return a
