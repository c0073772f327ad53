"""Matrix products and convolutions from textbook loops, each also spelt in another way."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from harness.data import Random
from harness.gpu import torch
from harness.peers import OtherHetc, Torch, TorchCompile
from harness.products import TOLERANCES, product_row
from harness.workload import Workload

MUSTS = {"f32": 0.85, "f64": 0.7, "f16": 0.8, "bf16": 0.8}


def workloads(device: str, shrink: int) -> Iterator[Workload]:
    cube = (4096 // shrink,) * 3
    if device == "vulkan":
        peer = OtherHetc("hetc on `cuda`", device="cuda")
        yield product_row("matmul_f16", "f16", cube, lambda x, y: x @ y, peer, None)
    if device != "cuda":
        return
    for sizes in [(1024,) * 3, (4096,) * 3, (4001,) * 3, (8192, 512, 2048)]:
        yield product("matmul", "f32", tuple(size // shrink for size in sizes))
    yield product("matmul_kij", "f32", cube)
    yield product("matmul_by_dot", "f32", cube, lambda x, y: x @ y.T)
    for dtype in ("f16", "bf16"):
        for side in (4096, 8192):
            yield product(f"matmul_{dtype}", dtype, (side // shrink,) * 3)
    yield product("matmul_bf16_by_dot", "bf16", cube, lambda x, y: x @ y.T)
    yield product("matmul_f64", "f64", cube)
    yield product("matmul_f64_kji", "f64", cube, lambda x, y: x.T @ y)
    for workload, respelling in [(layer(cube[0]), "in_steps"), (convolution(max(32 // shrink, 1)), "by_helper")]:
        yield workload
        program = f"{workload.program}_{respelling}"
        yield replace(workload, program=program, name=workload.name.replace(workload.program, program))


def product(
    program: str, dtype: str, sizes: tuple[int, ...], function: Callable[..., Any] = lambda x, y: x @ y
) -> Workload:
    return product_row(program, dtype, sizes, function, Torch(function, "cuBLAS"), MUSTS[dtype])


def layer(side: int) -> Workload:
    """The sums have either sign, and are mostly where GELU bends."""
    return Workload(
        name=f"linear_gelu {side}x{side}x{side}",
        program="linear_gelu",
        inputs={
            "x": Random((side, side), "bf16", low=-1),
            "y": Random((side, side), "bf16", seed=1, low=-(2**-4), high=2**-4),
            "bias": Random((side,), "bf16", seed=2, low=-1),
        },
        reference=linear_gelu,
        peers=[TorchCompile(linear_gelu)],
        must=0.9,
        goal=1.15,
        tolerance=TOLERANCES["bf16"],
        # The peer rounds the sums to bf16 too.
        peer_tolerance=4 * TOLERANCES["bf16"],
        floor=1,
    )


def linear_gelu(x: Any, y: Any, bias: Any) -> Any:
    return torch.nn.functional.gelu(x @ y + bias)


def convolution(images: int) -> Workload:
    return Workload(
        name=f"conv2d_relu {images}x64x56x56, 64 filters",
        program="conv2d_relu",
        inputs={"x": Random((images, 64, 56, 56)), "weights": Random((64, 64, 3, 3), seed=1, low=-1)},
        reference=conv2d_relu,
        peers=[Torch(conv2d_relu, "PyTorch (cuDNN)")],
        must=0.7,
        goal=1.1,
        tolerance=TOLERANCES["f32"],
        # cuDNN may choose Winograd's or Fourier's transform, which round more.
        peer_tolerance=1e-3,
        floor=1,
    )


def conv2d_relu(x: Any, weights: Any) -> Any:
    return torch.nn.functional.conv2d(x, weights, padding=1).relu_()
