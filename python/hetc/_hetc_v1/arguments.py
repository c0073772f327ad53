"""Turns any arguments into a call's words. The library checks what it can see, such as sizes, by itself."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import dlpack
from .array import Array
from .dlpack import Tensor
from .entry import ARRAY, HOST, Entry, Parameter
from .errors import Error, InputError
from .values import describe, member, number, refuse_masked, stored_array

if TYPE_CHECKING:
    from .plan import Plan


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


class SupportsArray(Protocol):
    def __array__(self) -> Any: ...


Scalar = TypeVar("Scalar", bound=np.generic)
Mutable: TypeAlias = NDArray[Scalar] | Array | SupportsDLPack
Input: TypeAlias = NDArray[Scalar] | Array | SupportsDLPack | SupportsArray | Sequence[Any]
# A mapping, a tuple, a NumPy record, or any object with the fields as attributes.
Record: TypeAlias = Any

# Deciding whether two strided arrays overlap can take exponential time.
_OVERLAP_EFFORT = 1 << 22


class Arguments:
    """`words` point into memory that this object keeps alive."""

    def __init__(self, plan: Plan, entry: Entry, arguments: tuple[Any, ...]) -> None:
        self._plan = plan
        self._kept: list[object] = []
        self._copies_back: list[Callable[[], None]] = []
        self._written: list[tuple[Parameter, NDArray[Any] | Tensor]] = []
        self.has_cuda_tensor = False
        sources = []
        words: list[int] = []
        try:
            for parameter, position in zip(entry.parameters, entry.positions):
                sources.append(self._source(parameter, arguments[position]))
            for parameter, source in zip(entry.parameters, sources):
                words += self._words(parameter, source)
        except InputError as error:
            raise InputError(f"argument `{parameter.name}`: {error}") from error.__cause__
        except (Error, MemoryError):
            raise
        except Exception as error:
            # Converting runs the argument's own code, which may raise anything.
            raise InputError(f"argument `{parameter.name}`: {type(error).__name__}: {error}") from error
        self.words = struct.pack(f"<{len(words)}Q", *words)

    def copy_back(self) -> None:
        """Gives their final values to the `mut` arguments that could not be used in place."""
        for step in self._copies_back:
            step()

    def _source(self, parameter: Parameter, value: Any) -> int | Array | NDArray[Any] | Tensor:
        for spellings in parameter.path:
            value = member(value, *spellings)
        if parameter.is_by_value:
            return _bits(value, parameter)
        if isinstance(value, Array) and value._plan._native is self._plan._native:
            return value
        source = typed_array(value, self._plan, parameter.mutable)
        if source is None:
            if parameter.mutable:
                example = "" if parameter.rank else f", such as np.zeros((), {_spelling(parameter)})"
                raise InputError(f"it is `mut`, so it takes an array to write to{example}; got {describe(value)}")
            source = stored_array(value, parameter.element, parameter.rank)
        parameter.element.check(source.dtype)
        if len(source.shape) != parameter.rank:
            raise InputError(f"expected rank {parameter.rank}, got the shape {source.shape}")
        if parameter.mutable:
            self._claim(parameter, source)
        return source

    def _claim(self, parameter: Parameter, source: NDArray[Any] | Tensor) -> None:
        """The library sees only the copy of an array that needs one, so overlaps are found here."""
        if not (source.is_writable if isinstance(source, Tensor) else source.flags.writeable):
            raise InputError("it is `mut`, and the array is read-only")
        for other, earlier in self._written:
            if _overlap(source, earlier):
                raise InputError(f"it overlaps `{other.name}`, and both are `mut`")
        self._written.append((parameter, source))

    def _words(self, parameter: Parameter, source: int | Array | NDArray[Any] | Tensor) -> Sequence[int]:
        if isinstance(source, int):
            return (source,)
        if isinstance(source, Tensor):
            source = self._from_cuda(parameter, source)
        if isinstance(source, Array):
            self._kept.append(source)
            return ARRAY, source._handle.value
        stored = parameter.element.store(source)
        if parameter.mutable and stored is not source:
            if _overlaps_itself(source):
                raise InputError("it is `mut`, and its elements overlap one another")
            # Before any span that holds `source` goes back to the GPU.
            self._copies_back.insert(0, partial(parameter.element.assign, source, stored))
        self._kept.append(stored)
        return HOST, stored.ctypes.data, *stored.shape

    def _from_cuda(self, parameter: Parameter, tensor: Tensor) -> Array | NDArray[Any]:
        """In place if the program can use it as it lies, else by way of the host."""
        self.has_cuda_tensor = True
        self._kept.append(tensor)
        if tensor.is_contiguous and tensor.dtype == parameter.element.stored:
            return self._plan._borrow(tensor, parameter.element, tensor.shape, parameter.mutable)
        span = self._plan._borrow_span(tensor, parameter.mutable)
        copy = span.read()
        if parameter.mutable:
            self._copies_back.append(partial(span.write, copy))
        return tensor.within(copy)


def typed_array(value: Any, plan: Plan, must_share: bool = False) -> NDArray[Any] | Tensor | None:
    """An array on the host, a tensor on CUDA, or `None` for a value that has no element type."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray):
        refuse_masked(value)
        return np.asarray(value)
    if isinstance(value, np.generic):
        return np.asarray(value) if isinstance(value, np.void) and not must_share else None
    if isinstance(value, Array) and not must_share:
        return value._read_stored() if value._element.is_struct else _from_dlpack(value, plan)
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value, plan)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        # What such an object gives may be a copy.
        is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
        return np.asarray(value) if is_array and not must_share else None


def _from_dlpack(producer: Any, plan: Plan) -> NDArray[Any] | Tensor:
    return Tensor(producer, plan._stream()) if dlpack.is_on_cuda(producer) else Tensor(producer, None).in_place()


def _bits(value: Any, parameter: Parameter) -> int:
    value = number(value, parameter.element)
    if parameter.plain_types:
        try:
            return int.from_bytes(struct.pack(f"<{parameter.format}", value), "little")
        except OverflowError:
            pass
    return int.from_bytes(stored_array(value, parameter.element, 0).tobytes(), "little")


def _spelling(parameter: Parameter) -> str:
    element = parameter.element
    return element.name if element.is_struct else f"np.{element.shown.type.__name__}"


def _overlap(first: NDArray[Any] | Tensor, second: NDArray[Any] | Tensor) -> bool:
    if isinstance(first, Tensor) or isinstance(second, Tensor):
        return isinstance(first, Tensor) and isinstance(second, Tensor) and first.overlaps(second)
    # With a limit on its work, this is exact until it gives up, and then says yes.
    return bool(np.may_share_memory(first, second, _OVERLAP_EFFORT))  # type: ignore[arg-type, unused-ignore]


def _overlaps_itself(array: NDArray[Any]) -> bool:
    """If any two elements overlap, so do two whose first differing index is 0 in one, and whose earlier ones are 0."""
    while array.ndim and array.size:
        if _overlap(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
