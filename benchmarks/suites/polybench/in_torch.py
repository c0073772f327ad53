"""The kernels in vectorised PyTorch, with a library call wherever one gives the answer. They may work in place."""

import math
from typing import Any

from harness.gpu import torch

from . import references

three_products = references.three_products
atax = references.atax
bicg = references.bicg
doitgen = references.doitgen
fdtd_2d = references.fdtd_2d
heat_3d = references.heat_3d
jacobi_1d = references.jacobi_1d
jacobi_2d = references.jacobi_2d


def correlation(data: Any) -> Any:
    data -= data.mean(0)
    data /= torch.linalg.vector_norm(data, dim=0)
    return data.T @ data


def covariance(data: Any) -> Any:
    data -= data.mean(0)
    return data.new_empty(data.shape[1], data.shape[1]).addmm_(data.T, data, beta=0, alpha=1 / (len(data) - 1))


def two_products(alpha: float, beta: float, a: Any, b: Any, c: Any, d: Any) -> Any:
    return gemm(alpha, beta, a @ b, c, d)


def mvt(a: Any, x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
    return x1.addmv_(a, y1), x2.addmv_(a.T, y2)


def gemm(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    return c.addmm_(a, b, alpha=alpha, beta=beta)


def gemver(
    alpha: float, beta: float, a: Any, u1: Any, v1: Any, u2: Any, v2: Any, w: Any, x: Any, y: Any, z: Any
) -> Any:
    a.addmm_(torch.stack([u1, u2], 1), torch.stack([v1, v2]))
    x.addmv_(a.T, y, alpha=beta).add_(z)
    return a, x, w.addmv_(a, x, alpha=alpha)


def gesummv(alpha: float, beta: float, a: Any, b: Any, x: Any) -> Any:
    return (b @ x).addmv_(a, x, alpha=alpha, beta=beta)


def symm(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    return gemm(alpha, beta, a.tril() + a.tril(-1).T, b, c)


def syr2k(alpha: float, beta: float, a: Any, b: Any, c: Any) -> Any:
    product = a @ b.T
    return c.add_((product + product.T).add_(c, alpha=(beta - 1) / alpha).tril_(), alpha=alpha)


def syrk(alpha: float, beta: float, a: Any, c: Any) -> Any:
    return c.add_(c.addmm(a, a.T, alpha=alpha, beta=beta - 1).tril_())


def trmm(alpha: float, a: Any, b: Any) -> Any:
    return b.addmm(a.tril(-1).T, b, alpha=alpha, beta=alpha)


def cholesky(a: Any) -> Any:
    return torch.linalg.cholesky_ex(a).L


def durbin(r: Any) -> Any:
    """A dense solve takes less time than the recurrence's launches."""
    at = torch.arange(len(r), device=r.device)
    toeplitz = torch.cat([r.new_ones(1), r])[(at - at[:, None]).abs()]
    return torch.cholesky_solve(-r[:, None], cholesky(toeplitz))[:, 0]


def gramschmidt(a: Any) -> Any:
    q, r = torch.linalg.qr(a)
    signs = r.diagonal().sign()
    return q * signs, r * signs[:, None]


def lu(a: Any) -> Any:
    # Only on a GPU can it leave out the search for pivots.
    return torch.linalg.lu_factor_ex(a, pivot=not a.is_cuda).LU


def ludcmp(a: Any, b: Any) -> Any:
    factors = lu(a)
    y = torch.linalg.solve_triangular(factors, b[:, None], upper=False, unitriangular=True)
    return torch.linalg.solve_triangular(factors, y, upper=True)[:, 0]


def trisolv(l: Any, b: Any) -> Any:
    return torch.linalg.solve_triangular(l, b[:, None], upper=False)[:, 0]


def deriche(alpha: float, image: Any) -> Any:
    """By FFT, with the filters' transfer function, and enough zeros for their response to die away."""
    a1, a2, a3, a4, b1, b2 = references.deriche_coefficients(alpha)
    for _ in range(2):
        length = image.shape[1]
        padded = 512 * math.ceil((length + 20 / alpha) / 512)
        z = torch.exp(-2j * math.pi * torch.fft.rfftfreq(padded, device=image.device))
        poles = 1 - b1 * z - b2 * z * z
        transfer = (a1 + a2 * z) / poles + ((a3 + a4 * z) * z / poles).conj()
        image = torch.fft.irfft(torch.fft.rfft(image, padded).mul_(transfer), padded)[:, :length].T
    return image


def floyd_warshall(path: Any) -> Any:
    for k in range(len(path)):
        torch.minimum(path, path[:, k, None] + path[k], out=path)
    return path


def nussinov(bases: Any) -> Any:
    """A diagonal at a time. `starting[d, i]` and `ending[n - 1 - d, i + d]` both hold the table's `[i, i + d]`."""
    n = len(bases)
    starting, ending = bases.new_zeros((2, n, n), dtype=torch.int32)
    pairs = bases + bases[:, None] == 3
    for span in range(2, n):
        split = (starting[:span, : n - span] + ending[n - span :, span:]).amax(0)
        paired = starting[span - 2, 1 : n - span + 1] + pairs.diagonal(span)
        ending[n - 1 - span, span:] = torch.maximum(split, paired, out=starting[span, : n - span])
    at = torch.arange(n, device=bases.device)
    return starting[at - at[:, None], at[:, None]].triu()


def adi(steps: int, u: Any) -> Any:
    """PyTorch has no tridiagonal solver, but all steps share two matrices, so each solve is a product."""

    def inverse(implicit: float) -> Any:
        beside = u.new_full((len(u) - 3,), -implicit)
        return torch.linalg.inv((beside.diag(1) + beside.diag(-1)).fill_diagonal_(1 + 2 * implicit))

    def sweep(source: Any, target: Any, implicit: float, explicit: float) -> None:
        right = references.adi_right_side(source, explicit)
        right[:: len(right) - 1] += implicit
        target[1:-1, 1:-1] = inverses[implicit] @ right
        target[:: len(target) - 1, 1:-1] = 1

    (down, across), v = references.adi_rates(steps, len(u)), torch.zeros_like(u)
    inverses = {rate: inverse(rate) for rate in (down, across)}
    for _ in range(steps):
        sweep(u, v, down, across)
        sweep(v.T, u.T, across, down)
    return u


def seidel_2d(steps: int, a: Any) -> Any:
    """All sweeps as one wavefront: sweep t reaches the inner point (i, j) at time 4 t + 2 i + j.

    So only a band of rows is at work at a time, and in it a point's turn depends on its row's parity.
    """
    n = len(a) - 2
    at = torch.arange(n, device=a.device, dtype=torch.int32)
    first_time = 2 * at[:, None] + at
    for time in range(4 * steps + 3 * n):
        top, bottom = max(0, (time - 4 * steps - n) // 2), min(n, time // 2 + 1)
        for i in range(top, min(top + 2, bottom)):
            j = (time - 2 * i) % 4
            means = torch.nn.functional.avg_pool2d(a[None, i : bottom + 2, j:], 3, stride=(2, 4))[0]
            points, starts = a[i + 1 : bottom + 1 : 2, j + 1 : -1 : 4], first_time[i:bottom:2, j::4]
            torch.where((starts <= time) & (starts > time - 4 * steps), means, points, out=points)
    return a
