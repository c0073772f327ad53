"""An entry point's signature, and its results as Python values."""

from __future__ import annotations

import ctypes
import functools
import inspect
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .array import Array
from .elements import BFLOAT16, Element
from .native import Native, Owner, bytes_at

if TYPE_CHECKING:
    from .plan import Plan

# The first word of an argument that is not passed by value.
HOST, ARRAY = 0, 1
_FORMATS = {"bool": "?", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "u8": "B", "u16": "H", "u32": "I", "u64": "Q"}
_FORMATS |= {"f16": "e", "f32": "f", "f64": "d"}
# NumPy's attributes are slow to look up.
_NDARRAY = np.ndarray
_INTEGERS: set[type] = {int, np.int32, np.int64, np.uint32, np.uint64}
_PLAIN_TYPES = {"b": {bool, np.bool_}, "i": _INTEGERS, "u": _INTEGERS, "f": _INTEGERS | {float, np.float32, np.float64}}


class Parameter:
    """`path` leads to a field of a struct with run-time sizes. Each step has its spellings in Het and in Python."""

    def __init__(
        self,
        name: str,
        element: Element,
        rank: int = 0,
        *,
        mutable: bool = False,
        path: Sequence[tuple[str, str]] = (),
    ) -> None:
        self.name, self.element, self.rank, self.mutable, self.path = name, element, rank, mutable, path
        self.is_by_value = not (mutable or rank or element.is_struct)
        # The types of argument that may need no conversion, and the format in which `struct` takes an `Array` or a number.
        self.plain_types: set[type] = {Array} if mutable or element.has_bool else {Array, np.ndarray}
        self.format = "QQ"
        if self.is_by_value:
            self.plain_types = _PLAIN_TYPES.get(element.stored.kind, set())
            self.format = f"{_FORMATS.get(element.name, 'H')}{8 - element.stored.itemsize}x"

    def takes_as_it_is(self, array: NDArray[Any]) -> bool:
        return array.ndim == self.rank and array.dtype == self.element.stored and array.flags.c_contiguous


class Output:
    def __init__(self, element: Element, rank: int = 0) -> None:
        self.element, self.rank = element, rank
        self.is_by_value = not (rank or element.is_struct)

    def value(self, shown: Any) -> Any:
        """A number, a NumPy record or an array."""
        return shown if self.rank else shown.item() if self.is_by_value else shown[()]


@dataclass
class Group:
    """Several results, and the named tuple that holds them, if it is not a plain one."""

    kind: Any
    parts: list[Group | Output]


class Entry:
    def __init__(
        self, index: int, function: Callable[..., Any], parameters: list[Parameter], results: Group | Output | None
    ) -> None:
        self.index, self.parameters, self._results = index, parameters, results
        self.word = ctypes.c_uint64.from_param(index)
        self._signature, self._name = inspect.signature(function), function.__name__
        self._names = list(self._signature.parameters)
        self.outputs = list(_outputs(results))
        names = list(dict.fromkeys(parameter.name.partition(".")[0] for parameter in parameters))
        # The argument of the Python function that holds each parameter.
        self.positions = [names.index(parameter.name.partition(".")[0]) for parameter in parameters]
        self.arity = len(names)
        self._plain_types = [set() if parameter.path else parameter.plain_types for parameter in parameters]
        self._packer = functools.cache(functools.partial(_packer, parameters))
        self._pack = self._packer(())
        # Room for the results of a call that is not submitted.
        self.result_words = ctypes.c_uint64 * sum(1 + output.rank for output in self.outputs)

    def positional(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        names = self._names[len(arguments) :]
        if len(arguments) + len(keywords) == self.arity and keywords.keys() == set(names):
            return (*arguments, *map(keywords.get, names))
        try:
            return self._signature.bind(*arguments, **keywords).args
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None

    def plain_words(self, plan: Plan, arguments: tuple[Any, ...]) -> bytes | None:
        """The quick way, for the plan's own arrays, numbers that fit, and inputs that are stored as they must be."""
        words: list[Any] = []
        on_host: tuple[int, ...] = ()
        at, plain_types = -1, self._plain_types
        for value in arguments:
            at += 1
            if (kind := type(value)) not in plain_types[at]:
                return None
            if kind is Array:
                if value._plan is not plan:
                    return None
                words.append(ARRAY)
                words.append(value._handle.value)
            elif kind is not _NDARRAY:
                words.append(value)
            elif self.parameters[at].takes_as_it_is(value):
                words += (HOST, value.ctypes.data, *value.shape)
                on_host += (at,)
            else:
                return None
        try:
            return (self._packer(on_host) if on_host else self._pack)(*words)
        except (struct.error, OverflowError):
            return None

    def grouped(self, values: list[Any]) -> Any:
        """One value for each output, as the function returns them."""
        if isinstance(self._results, Group):
            return _grouped(self._results, iter(values))
        return values[0] if values else None

    def take_results(self, plan: Plan, words: Any, are_kept: bool) -> Any:
        """Takes over each array that `words` holds, and leaves a zero in its place."""
        values: list[Any] = []
        for output, at in self._places(are_kept):
            element, word = output.element, words[at]
            words[at] = 0
            if output.is_by_value:
                values.append(_number(word, element))
            elif are_kept:
                values.append(Array(plan, plan._native.Handle(word), element))
            else:
                owner, shape = Owner(plan._native.free, word), words[at + 1 : at + 1 + output.rank]
                memory = bytes_at(word, math.prod(shape) * element.stored.itemsize, owner)
                values.append(output.value(element.show(np.ndarray(shape, element.stored, memory))))
        return self.grouped(values)

    def drop_results(self, native: Native, words: Any, are_kept: bool) -> None:
        for output, at in self._places(are_kept):
            if words[at] and not output.is_by_value:
                (native.release if are_kept else native.free)(words[at])

    def _places(self, are_kept: bool) -> Iterator[tuple[Output, int]]:
        at = 0
        for output in self.outputs:
            yield output, at
            at += 1 if are_kept else 1 + output.rank


def _packer(parameters: list[Parameter], on_host: tuple[int, ...]) -> Callable[..., bytes]:
    """The parameters at the positions `on_host` have their sizes too."""
    formats = (it.format + "Q" * it.rank * (at in on_host) for at, it in enumerate(parameters))
    return struct.Struct("<" + "".join(formats)).pack


def _number(word: int, element: Element) -> Any:
    if element.stored is BFLOAT16:
        return struct.unpack("<f", (word << 16).to_bytes(8, "little")[:4])[0]
    return struct.unpack_from(f"<{_FORMATS[element.name]}", word.to_bytes(8, "little"))[0]


def _outputs(results: Group | Output | None) -> Iterator[Output]:
    if isinstance(results, Group):
        for part in results.parts:
            yield from _outputs(part)
    elif results:
        yield results


def _grouped(results: Group | Output, values: Iterator[Any]) -> Any:
    if isinstance(results, Output):
        return next(values)
    parts = [_grouped(part, values) for part in results.parts]
    return results.kind._make(parts) if results.kind else tuple(parts)
