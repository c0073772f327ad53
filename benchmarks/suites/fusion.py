"""Chains of plain functions: against hetc without fusion, and against `torch.compile`."""

from collections.abc import Iterator
from typing import Any

from harness.data import Random
from harness.gpu import torch
from harness.peers import OtherHetc, TorchCompile
from harness.reference import library
from harness.workload import Workload

TAPS = 9
EPSILON = 1e-5


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    if device != "cuda":
        return
    n, rows, columns = 2**26 // shrink, 16384 // shrink, 4096
    unfused = OtherHetc("`--no-fusion`", ["--no-fusion"])
    signal, taps = Random((n,), low=-2, high=2), Random((TAPS,), seed=1, high=2)
    yield Workload(
        name=f"conv1d_relu {n}",
        program="conv1d_relu",
        inputs={"x": signal, "w": taps},
        reference=lambda x, w: convolution(x, w).clip(min=0),
        peers=[unfused],
        must=1.35,
        goal=1.9,
        tolerance=1e-5,
        floor=1,
    )
    yield Workload(
        name=f"conv1d_relu_by_branch {n}",
        program="conv1d_relu_by_branch",
        inputs={"x": signal, "w": taps, "is_strict": True},
        reference=lambda x, w, is_strict: convolution(x, w).clip(min=4 if is_strict else 2),
        peers=[unfused],
        must=1.35,
        goal=1.9,
        tolerance=1e-5,
    )
    table = Random((rows, columns), low=-4, high=4)
    yield Workload(
        name=f"softmax {rows}x{columns}",
        program="softmax",
        inputs={"x": table},
        reference=softmax,
        peers=[TorchCompile(lambda x: x.softmax(1))],
        must=0.9,
        goal=1.1,
        tolerance=1e-5,
    )
    yield Workload(
        name=f"layer_norm {rows}x{columns}",
        program="layer_norm",
        inputs={"x": table, "gain": Random((columns,), seed=1), "bias": Random((columns,), seed=2)},
        reference=layer_norm,
        peers=[TorchCompile(lambda x, gain, bias: torch.layer_norm(x, (columns,), gain, bias, EPSILON))],
        must=0.9,
        goal=1.1,
        tolerance=1e-5,
        floor=1,
    )
    yield Workload(
        name=f"elementwise_chain {n}",
        program="elementwise_chain",
        inputs={"x": signal, "y": Random((n,), seed=1)},
        reference=chain,
        peers=[TorchCompile(chain)],
        must=0.9,
        goal=1.1,
        tolerance=1e-5,
        floor=1,
    )


def convolution(x: Any, w: Any) -> Any:
    return sum(w[tap] * x[tap : len(x) - len(w) + 1 + tap] for tap in range(len(w)))


def softmax(x: Any) -> Any:
    powers = library(x).exp(x - library(x).amax(x, 1)[:, None])
    return powers / powers.sum(1)[:, None]


def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
    centred = x - x.mean(1)[:, None]
    return centred / ((centred * centred).mean(1)[:, None] + EPSILON) ** 0.5 * gain + bias


def chain(x: Any, y: Any) -> Any:
    rectified = (x * 1.5 + y).clip(min=0)
    return ((rectified * y + 1).sqrt() * 0.5) + x
