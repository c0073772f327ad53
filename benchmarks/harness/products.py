"""A matrix product's row, as the suites for a GPU and for the CPU share it."""

from collections.abc import Callable
from typing import Any

from harness.data import Random
from harness.workload import Peer, Workload

# A half's tolerance is one unit in its last place.
TOLERANCES = {"f32": 1e-4, "f64": 1e-12, "f16": 2.0**-10, "bf16": 2.0**-7}


def product_row(
    program: str, dtype: str, sizes: tuple[int, ...], reference: Callable[..., Any], peer: Peer, must: float | None
) -> Workload:
    rows, inner, columns = sizes
    return Workload(
        name=f"{program} {rows}x{inner}x{columns}",
        program=program,
        inputs={"x": Random((rows, inner), dtype), "y": Random((inner, columns), dtype, seed=1)},
        reference=reference,
        peers=[peer],
        must=must,
        goal=1.0,
        tolerance=TOLERANCES[dtype],
    )
