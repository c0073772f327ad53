"""Converts weights to the type in which the model keeps them."""

import math
from collections.abc import Iterable

import numpy as np
from checkpoint import STORED, BadInput

BLOCK = 32
# As in weights.het.
BLOCKS = np.dtype([("scale", "<f2"), ("values", "i1", BLOCK)], align=True)
FORMATS: dict[str, np.dtype] = {"bf16": STORED["BF16"], "f16": STORED["F16"], "f32": STORED["F32"], "q8": BLOCKS}
# Converting so many rows at a time bounds the temporaries.
STRIP = 256


def stack(matrices: Iterable[np.ndarray], shape: tuple[int, ...], name: str) -> np.ndarray:
    """The rows of all the matrices, which together have this shape, in the format of that name."""
    dtype, (*outer, width), done = FORMATS[name], shape, 0
    if dtype == BLOCKS and width % BLOCK:
        raise BadInput(f"8-bit weights need rows of whole blocks of {BLOCK}, and this model has rows of {width}")
    result = np.empty((math.prod(outer), width // BLOCK if dtype == BLOCKS else width), dtype)
    for rows in (matrix[first : first + STRIP] for matrix in matrices for first in range(0, len(matrix), STRIP)):
        result[done : done + len(rows)] = rows if rows.dtype == dtype else narrow(widen(rows), name)
        done += len(rows)
    return result.reshape(*outer, -1)


def widen(rows: np.ndarray) -> np.ndarray:
    return (rows.astype(np.uint32) << 16).view(np.float32) if rows.dtype == FORMATS["bf16"] else rows.astype(np.float32)


def narrow(rows: np.ndarray, name: str) -> np.ndarray:
    if name == "bf16":
        bits = rows.view(np.uint32)
        return ((bits + (0x7FFF + (bits >> 16 & 1))) >> 16).astype(np.uint16)
    if name != "q8":
        return rows.astype(FORMATS[name])
    values = rows.reshape(len(rows), -1, BLOCK)
    blocks = np.empty(values.shape[:2], BLOCKS)
    blocks["scale"] = np.abs(values).max(axis=2) / 127
    scales = np.where(blocks["scale"] > 0, blocks["scale"], 1).astype(np.float32)
    blocks["values"] = np.rint(values / scales[..., None]).clip(-127, 127)
    return blocks
