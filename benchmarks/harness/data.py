"""Input arrays. Each is made once, when a row first needs it, and equal definitions share it."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Shape = tuple[int, ...]

BLOCK = 1 << 22
KINDS = {"f": "float", "i": "int", "u": "uint"}


@dataclass(frozen=True)
class Input:
    shape: Shape
    # A scalar type of Het. NumPy holds `bf16` as `float32`.
    dtype: str = "f32"

    def array(self) -> NDArray[Any]:
        """Shared between rows, so nothing may write to it."""
        return made(self)

    def fill(self, array: NDArray[Any]) -> None:
        raise NotImplementedError

    @property
    def type_name(self) -> str:
        """As PyTorch spells it."""
        return {"bool": "bool", "bf16": "bfloat16"}.get(self.dtype) or KINDS[self.dtype[0]] + self.dtype[1:]


@dataclass(frozen=True, kw_only=True)
class Random(Input):
    """Uniform from `low` up to `high`, which is left out. For `bool`, set `high=2`."""

    seed: int = 0
    low: float = 0
    high: float = 1

    def fill(self, array: NDArray[Any]) -> None:
        def fill_block(start: int) -> None:
            block, generator = array.reshape(-1)[start : start + BLOCK], np.random.default_rng([self.seed, start])
            if array.dtype.kind == "f":
                values = generator.random(block.size, np.float64 if self.dtype == "f64" else np.float32)
                block[:] = values * (self.high - self.low) + self.low
            else:
                block[:] = generator.integers(int(self.low), int(self.high), block.size, array.dtype)

        with ThreadPoolExecutor() as threads:
            list(threads.map(fill_block, range(0, array.size, BLOCK)))


@dataclass(frozen=True, kw_only=True)
class Computed(Input):
    """The values that `make` gives for the shape."""

    make: Callable[[Shape], NDArray[Any]]

    def fill(self, array: NDArray[Any]) -> None:
        array[...] = self.make(self.shape)


@cache
def made(definition: Input) -> NDArray[Any]:
    array = aligned(definition.shape, definition.type_name.replace("bfloat16", "float32"))
    definition.fill(array)
    if definition.dtype == "bf16":
        array.view(np.uint32)[...] &= 0xFFFF0000
    return array


def aligned(shape: Shape, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line, as hetc's arrays do."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    padded = np.zeros(size + 64, np.uint8)
    return padded[-padded.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
