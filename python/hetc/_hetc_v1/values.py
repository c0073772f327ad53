"""Python's numbers, lists and records, which have no element type of their own and so convert by value."""

import keyword
import numbers
import operator
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .elements import Element
from .errors import InputError

_NESTED = (list, tuple, np.ndarray)


def number(value: Any, element: Element) -> bool | int | float:
    """A float will be rounded. An integer must fit."""
    if getattr(value, "ndim", None) == 0:
        refuse_masked(value)
        _refuse_times(value)
        value = value.item()
    kind = element.shown.kind
    if kind == "b" and isinstance(value, bool):
        return value
    if kind == "f" and isinstance(value, (float, int, numbers.Real)):
        try:
            return float(value)
        except OverflowError:
            return np.inf if value > 0 else -np.inf  # type: ignore[operator]
    if kind in "iu" and isinstance(value, (int, numbers.Integral)):
        integer, bits = operator.index(value), 8 * element.stored.itemsize
        least = -(1 << (bits - 1)) if kind == "i" else 0
        if not least <= integer < least + (1 << bits):
            shown = integer if integer.bit_length() <= 256 else f"an integer of {integer.bit_length()} bits"
            raise InputError(f"{shown} does not fit {element.name}")
        return integer
    raise InputError(f"expected {element.name}, got {describe(value)}")


def stored_array(values: Any, element: Element, rank: int | None) -> NDArray[Any]:
    """The rank only tells a struct's tuple from an axis. Without it, as in NumPy, only lists are axes."""
    if element.is_struct:
        return _records(values, element, rank)
    array = untyped_array(values)
    kind, given = element.shown.kind, array.dtype.kind
    if kind in "iu" and given in "biu" and array.size:
        number(array.min(), element)
        number(array.max(), element)
    elif given not in {"f": "biuf", "b": "b"}.get(kind, ""):
        # NumPy may have made floats of large integers, so go back to the values themselves.
        exact = [number(value, element) for value in np.asarray(values, dtype=object).flat]
        array = np.array(exact, np.float64 if kind == "f" else element.stored).reshape(array.shape)
    stored = np.empty(array.shape, element.stored)
    with np.errstate(all="ignore"):
        element.assign(stored, array)
    return stored


def untyped_array(values: Any) -> NDArray[Any]:
    """With whichever element type NumPy finds for the values."""
    refuse_masked(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("its rows have different lengths") from None
    _refuse_times(array)
    return array


def refuse_masked(values: Any) -> None:
    """NumPy's conversions drop a mask, and leave whatever lies under it."""
    if isinstance(values, np.ndarray):
        # A struct's mask has a byte for each field.
        if hasattr(values, "_mask") and 1 in values._mask.tobytes():
            raise InputError("it has masked elements: give them values with filled()")
    elif isinstance(values, _NESTED) and any(issubclass(kind, _NESTED) for kind in set(map(type, values))):
        for row in values:
            refuse_masked(row)


def member(record: Any, *spellings: str) -> Any:
    """A field of a mapping, of a NumPy record or of an object with attributes."""
    for name in spellings:
        if isinstance(record, Mapping):
            if name in record:
                return record[name]
        elif isinstance(record, (np.void, np.ndarray)):
            if name in (record.dtype.names or ()):
                return record[name]  # type: ignore[call-overload]
        elif hasattr(record, name):
            return getattr(record, name)
    raise InputError(f"{describe(record)} has no field `{spellings[0]}`")


def describe(value: Any) -> str:
    return "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"


def _refuse_times(values: Any) -> None:
    """NumPy gives those of its finer units as plain integers."""
    if isinstance(values, (np.ndarray, np.generic)) and values.dtype.kind in "mM":
        raise InputError(f"expected numbers, got {values.dtype}")


def _records(values: Any, element: Element, rank: int | None) -> NDArray[Any]:
    shape: list[int] = []
    items = [values]
    while (items and isinstance(items[0], list)) if rank is None else len(shape) < rank:
        for item in items:
            if not isinstance(item, Sequence) and not getattr(item, "ndim", 0):
                raise InputError(f"expected a sequence, got {describe(item)}")
            if len(item) != len(items[0]):
                raise InputError("its rows have different lengths")
        shape.append(len(items[0]) if items else 0)
        items = [item for row in items for item in row]
    rows = [_fields(item, element) for item in items]
    records = np.zeros(len(rows), element.stored)
    for field, column in zip(element.fields, zip(*rows)):
        try:
            stored = stored_array(list(column), field.element, 1 + len(field.shape))
            if stored.shape[1:] != field.shape:
                raise InputError(f"expected the shape {field.shape}, got {stored.shape[1:]}")
        except InputError as error:
            raise InputError(f"field `{field.name}`: {error}") from None
        records[field.name] = stored
    return records.reshape(shape)


def _fields(record: Any, element: Element) -> Sequence[Any]:
    names = [field.name for field in element.fields]
    if isinstance(record, Mapping) and (unknown := [key for key in record if key not in names]):
        raise InputError(f"{element.name} has no field `{unknown[0]}`")
    if type(record) not in (tuple, list):
        return [member(record, *_spellings(name, names)) for name in names]
    if len(record) != len(names):
        raise InputError(f"{element.name} has {len(names)} fields, got {len(record)}")
    return record


def _spellings(name: str, names: list[str]) -> list[str]:
    """A class cannot declare the attribute `from`, so it has `from_`."""
    return [name, f"{name}_"] if keyword.iskeyword(name) and f"{name}_" not in names else [name]
