"""Het's element types as NumPy's, and copies between the layouts that stand for one."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

# NumPy has no bfloat16, so this marks its bits. No Het struct looks like it, since `bf16` is a reserved word.
BFLOAT16 = np.dtype([("bf16", np.uint16)])
SCALARS: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "bf16": BFLOAT16,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}


@dataclass(frozen=True)
class Field:
    name: str
    element: Element
    shape: tuple[int, ...]


class Element:
    """`stored` is the layout that the program uses. `shown` is that of results, and has float32 for each `bf16`."""

    def __init__(self, description: str | dict[str, Any], fields: list[Field]) -> None:
        self.json, self.fields = json.dumps(description).encode(), fields
        if isinstance(description, str):
            self.name, self.stored = description, SCALARS[description]
            self.shown = np.dtype(np.float32) if description == "bf16" else self.stored
        else:
            self.name = description["name"]
            self.stored = np.dtype([(it.name, it.element.stored, it.shape) for it in fields], align=True)
            shown = np.dtype([(it.name, it.element.shown, it.shape) for it in fields], align=True)
            self.shown = self.stored if shown == self.stored else shown
        self.is_struct = not isinstance(description, str)
        self.has_bool: bool = description == "bool" or any(it.element.has_bool for it in fields)

    def accepts(self, dtype: np.dtype[Any]) -> bool:
        """Byte order, padding and the order of fields do not matter."""
        if self.is_struct:
            return set(dtype.names or ()) == {it.name for it in self.fields} and all(
                dtype[it.name].shape == it.shape and it.element.accepts(dtype[it.name].base) for it in self.fields
            )
        return self.is_stored_as(dtype) or (dtype.kind, dtype.itemsize) == (self.shown.kind, self.shown.itemsize)

    def is_stored_as(self, dtype: np.dtype[Any]) -> bool:
        return dtype == self.stored or (self.stored is BFLOAT16 and is_bfloat16(dtype))

    def check(self, dtype: np.dtype[Any]) -> None:
        if not self.accepts(dtype):
            wanted = "bfloat16 or float32" if self.stored is BFLOAT16 else _spelled(self.shown)
            raise InputError(f"expected elements of {self.name} ({wanted}), got {_spelled(dtype)}")

    def store(self, array: NDArray[Any]) -> NDArray[Any]:
        """An array of an accepted type as the program needs it: the same object if it is that already."""
        if array.flags.c_contiguous and self.is_stored_as(array.dtype) and not self._has_odd_bools(array):
            return array
        return self._converted(array, self.stored)

    def show(self, stored: NDArray[Any]) -> NDArray[Any]:
        return stored if self.shown is self.stored else self._converted(stored, self.shown)

    def assign(self, target: NDArray[Any], source: NDArray[Any]) -> None:
        """Copies between two arrays of one shape, whose types are accepted."""
        if self.is_struct:
            for field in self.fields:
                field.element.assign(target[field.name], source[field.name])
        elif self.stored is BFLOAT16 and is_bfloat16(target.dtype):
            target.view(np.uint16)[...] = source.view(np.uint16) if is_bfloat16(source.dtype) else bfloat16_bits(source)
        elif self.stored is BFLOAT16:
            target[...] = np.asarray(source.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
        elif self.has_bool:
            target[...] = source.view(np.uint8) != 0
        else:
            target[...] = source

    def _converted(self, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        # Zeros leave nothing stale in a struct's padding.
        copy = (np.zeros if self.is_struct else np.empty)(array.shape, dtype)
        self.assign(copy, array)
        return copy

    def _has_odd_bools(self, array: NDArray[Any]) -> bool:
        """NumPy takes any byte but 0 for true, and compiled code only 1."""
        if self.has_bool and self.is_struct:
            return any(field.element._has_odd_bools(array[field.name]) for field in self.fields)
        return self.has_bool and bool(array.view(np.uint8).max(initial=0) > 1)


class Elements:
    """The scalar types, and one library's structs."""

    def __init__(self) -> None:
        self._known = {json.dumps(name): Element(name, []) for name in SCALARS}

    def described(self, description: str | dict[str, Any]) -> Element:
        key = json.dumps(description)
        if key not in self._known and isinstance(description, dict):
            fields = [
                Field(it["name"], self.described(it["element"]), tuple(it["shape"])) for it in description["fields"]
            ]
            self._known[key] = Element(description, fields)
        return self._known[key]

    def of_dtype(self, given: Any) -> Element:
        dtype = BFLOAT16 if isinstance(given, str) and given == "bfloat16" else np.dtype(given)
        others = [it for it in self._known.values() if it.stored is not BFLOAT16 or is_bfloat16(dtype)]
        # Two structs may have the same fields, and then only the module's own dtype objects tell them apart.
        found = [it for it in others if it.shown is dtype] or [it for it in others if it.accepts(dtype)]
        if not found:
            raise InputError(f"the program has no type like {dtype}")
        if len(found) > 1:
            raise InputError(f"{dtype} could be {' or '.join(it.name for it in found)}: pass the module's own dtype")
        return found[0]


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Ours, or that of the package ml_dtypes."""
    return dtype == BFLOAT16 or dtype.type.__name__ == "bfloat16"


def _spelled(dtype: np.dtype[Any]) -> str:
    """Without the offsets that NumPy prints, since they do not matter."""
    if dtype.subdtype:
        return f"{_spelled(dtype.base)}{list(dtype.shape)}"
    if is_bfloat16(dtype):
        return "bfloat16"
    fields = ", ".join(f"{name}: {_spelled(dtype[name])}" for name in dtype.names or ())
    return f"{{{fields}}}" if fields else str(dtype)


def bfloat16_bits(values: NDArray[Any]) -> NDArray[np.uint16]:
    """Rounds real numbers to the nearest, with ties to even."""
    flat = values.reshape(-1)
    with np.errstate(all="ignore"):
        single = flat.astype(np.float32)
        bits = single.view(np.uint32)
        if flat.dtype != np.float32:
            # Rounding to odd on the way keeps the two roundings from adding up.
            is_inexact = single != flat
            bits -= np.abs(single) > np.abs(flat.astype(np.float64))
            bits |= is_inexact
        rounded = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
        return np.where(flat != flat, 0x7FC0, rounded).astype(np.uint16).reshape(values.shape)  # noqa: PLR0124
