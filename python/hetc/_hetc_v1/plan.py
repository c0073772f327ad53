"""Execution plans."""

from __future__ import annotations

import ctypes
import json
import numbers
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .arguments import Arguments, typed_array
from .array import Array
from .call import Call, Result, sleep_until_done
from .dlpack import Tensor
from .elements import Element
from .entry import Entry
from .errors import Error, InputError
from .native import MAX_RANK, Native, Owner, sizes
from .values import describe, stored_array, untyped_array

if TYPE_CHECKING:
    from .library import Library

Parameters = ParamSpec("Parameters")
Self = TypeVar("Self", bound="Plan")


class Plan(Owner):
    """A device, the arrays that live on it, and a queue of calls that run in order. Any thread may use it.

    `device` is what `hetc run --device` takes, and `memory_limit` is in bytes.
    """

    _library: ClassVar[Library]
    _native: Native
    _submittable: dict[Callable[..., Any], tuple[Entry, Any]]
    # The latest submitted call, until it is known to have ended.
    _last: ctypes.c_uint64 | None

    def __init__(self, device: str = "auto", memory_limit: int | None = None) -> None:
        if type(self) is Plan:
            raise TypeError("a plan belongs to one program: use the `Plan` of that program's module")
        native, name, limit = self._library.native(), self._library.device_name(device), _limit(memory_limit)
        self._adopt(native, native.get(ctypes.c_uint64, native.plan_open, native.program, name, limit))

    @property
    def device(self) -> str:
        return str(self._native.get(ctypes.c_char_p, self._native.plan_device, self._handle).decode())

    def move_to(self, device: str) -> None:
        """Runs later calls on another device. The plan's arrays follow."""
        self._ask(self._native.plan_move, self._library.device_name(device))

    def limit_memory(self, memory_limit: int | None) -> None:
        """Keeps to this many bytes of each device's memory, or lifts the limit."""
        self._ask(self._native.plan_limit_memory, _limit(memory_limit))

    def upload(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        """A new array with a copy of `values`, converted to `dtype` if that is given."""
        source, elements = self._on_host(values), self._library.elements
        element = elements.of_dtype(untyped_array(source).dtype if dtype is None else dtype)
        if isinstance(source, np.ndarray) and element.accepts(source.dtype):
            return self._new(element, source.shape, element.store(source))
        stored = stored_array(source, element, source.ndim if isinstance(source, np.ndarray) else None)
        return self._new(element, stored.shape, stored)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        """A new array of zeros. The shape `()` holds a scalar or a struct."""
        lengths = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        if not all(0 <= length < 1 << 63 for length in lengths):
            raise InputError(f"the sizes {lengths} are negative or too large")
        return self._new(self._library.elements.of_dtype(dtype), lengths, None)

    def call(
        self, function: Callable[Parameters, Result], /, *arguments: Parameters.args, **keywords: Parameters.kwargs
    ) -> Result:
        """Calls one of the module's functions on this plan, and gives what a plain call would."""
        return self._run(*self._bound(function, arguments, keywords))  # type: ignore[no-any-return, unused-ignore]

    def call_on_device(
        self, function: Callable[Parameters, Any], /, *arguments: Parameters.args, **keywords: Parameters.kwargs
    ) -> Any:
        """As `call`, but each result that is not a number stays on the device, as an `Array`."""
        return self._run(*self._bound(function, arguments, keywords), keeps_results=True)

    def submit(
        self, function: Callable[Parameters, Result], /, *arguments: Parameters.args, **keywords: Parameters.kwargs
    ) -> Call[Result]:
        """Queues a call and returns at once. Arrays on the host are copied first, so a `mut` one must be an `Array`."""
        try:
            entry, handle_words = self._submittable[function]
        except (KeyError, TypeError):
            raise _not_an_entry(function) from None
        if keywords or len(arguments) != entry.arity:
            arguments = entry.positional(arguments, keywords)  # type: ignore[assignment, unused-ignore]
        words, converted = entry.plain_words(self, arguments), None
        if words is None:
            converted = Arguments(self, entry, arguments)
            words = converted.words
        native, handles = self._native, handle_words()
        # These own what the library is about to write.
        handle, at, arrays = handles[0], 0, []
        for output in entry.outputs:
            at += 1  # noqa: SIM113
            arrays.append(Array(self, handles[at], output.element))
        try:
            if status := native.plan_submit(self._word, entry.word, words, ctypes.byref(handles, 8), handles):
                native.check(status)
        except KeyboardInterrupt:
            # The call is queued all the same.
            self._last = handle
            raise
        self._last = handle
        if converted and converted.has_cuda_tensor:
            # The other library does not know to wait before it touches its array again.
            native.check(native.call_wait(handle))
        return Call(self, handle, entry, arrays)

    def warm_up(
        self, function: Callable[Parameters, Any], /, *arguments: Parameters.args, **keywords: Parameters.kwargs
    ) -> None:
        """Loads the code and takes the memory for calls like this one. No argument changes."""
        entry, values = self._bound(function, arguments, keywords)
        converted = Arguments(self, entry, values)
        self._ask(self._native.plan_warm_up, entry.index, converted.words)

    def keep_fastest(
        self, function: Callable[..., Any], /, *arguments: Any, among: Sequence[str] | None = None, **keywords: Any
    ) -> str:
        """Times a call on the devices here, or `among` these, moves to the fastest and names it. No argument changes."""
        entry, values = self._bound(function, arguments, keywords)
        converted, names = Arguments(self, entry, values), self._library.candidates(among)
        self._ask(self._native.plan_keep_fastest, entry.index, converted.words, names)
        return self.device

    def wait(self) -> None:
        """Waits for all submitted calls, and raises the first failure among them that no wait has raised."""
        self._ask(self._native.plan_wait)

    def time_kernels(self, is_timed: bool = True) -> None:
        """Adds times to the profile's counts, at a small cost for each launch."""
        self._ask(self._native.plan_time_kernels, bool(is_timed))

    def take_profile(self) -> dict[str, Any]:
        """What `hetc run --profile` saves, for all that the plan did since the last was taken."""
        self._settle()
        return dict(json.loads(self._native.get(ctypes.c_char_p, self._native.plan_take_profile, self._handle)))

    def close(self) -> None:
        """Waits for the plan's calls, and frees its arrays. The default plan stays open."""
        self._settle()
        self.__del__()

    def __enter__(self: Self) -> Self:  # noqa: PYI019
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _adopt(self, native: Native, handle: int) -> None:
        Owner.__init__(self, native.release, handle)
        self._native, self._word = native, ctypes.c_uint64.from_param(handle)
        self._last = None
        # Each entry point, with room for the handles of a call and of its results.
        entries = self._library.entries.items()
        self._submittable = {function: (it, native.Handle * (1 + len(it.outputs))) for function, it in entries}
        self._library.plans.add(self)

    def _bound(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Entry, tuple[Any, ...]]:
        try:
            entry = self._library.entries[function]
        except (KeyError, TypeError):
            raise _not_an_entry(function) from None
        return entry, entry.positional(arguments, keywords) if keywords or len(arguments) != entry.arity else arguments

    def _run(self, entry: Entry, values: tuple[Any, ...], keeps_results: bool = False) -> Any:
        words, converted = entry.plain_words(self, values), None
        if words is None:
            converted = Arguments(self, entry, values)
            words, keeps_results = converted.words, keeps_results or converted.has_cuda_tensor
        native, results = self._native, entry.result_words()
        self._settle()
        try:
            native.check(native.plan_call(self._handle, entry.index, words, keeps_results, results))
            if converted:
                converted.copy_back()
            return entry.take_results(self, results, keeps_results)
        except BaseException:
            # A Ctrl-C during the call is raised once it has returned.
            entry.drop_results(native, results, keeps_results)
            raise

    def _ask(self, function: Callable[..., int], *arguments: Any) -> None:
        self._settle()
        self._native.check(function(self._handle, *arguments))

    def _settle(self) -> None:
        """Waits for the submitted calls where Ctrl-C can interrupt, which it cannot inside the library."""
        if (last := self._last) is not None:
            sleep_until_done(self._native, last)
            if self._last is last:
                self._last = None

    def _new(self, element: Element, shape: tuple[int, ...], stored: NDArray[Any] | None) -> Array:
        if len(shape) > MAX_RANK:
            raise InputError(f"an array has at most {MAX_RANK} axes, got the shape {shape}")
        contents = None if stored is None else stored.ctypes.data
        return self._made(self._native.array_new, element, shape, contents)

    def _borrow(self, tensor: Tensor, element: Element, shape: tuple[int, ...], is_written: bool) -> Array:
        return self._made(self._native.array_borrow_cuda, element, shape, tensor.start, tensor.ordinal, is_written)

    def _borrow_span(self, tensor: Tensor, is_written: bool) -> Array:
        return self._borrow(tensor, self._library.elements.described("u8"), (tensor.size,), is_written)

    def _made(self, function: Callable[..., int], element: Element, shape: tuple[int, ...], *more: Any) -> Array:
        array = Array(self, self._native.Handle(), element)
        self._native.check(
            function(self._handle, element.json, len(shape), sizes(shape), *more, ctypes.byref(array._handle))
        )
        array._shape = shape
        return array

    def _stream(self) -> int:
        try:
            return int(self._native.get(ctypes.c_uint64, self._native.plan_stream, self._handle))
        except Error as error:
            raise InputError(f"it is in a CUDA device's memory: {error}") from None

    def _on_host(self, values: Any) -> Any:
        """A NumPy array, or else the values as they are."""
        source = values._read_stored() if isinstance(values, Array) else typed_array(values, self)
        if isinstance(source, Tensor):
            return source.within(self._borrow_span(source, False).read())
        return values if source is None else source

    def _stored(self, values: Any, element: Element) -> NDArray[Any]:
        source = self._on_host(values)
        if not isinstance(source, np.ndarray):
            return stored_array(source, element, None)
        element.check(source.dtype)
        return element.store(source)


def _not_an_entry(function: object) -> InputError:
    return InputError(f"expected a function of this plan's module, got {describe(function)}")


def _limit(memory_limit: int | None) -> int:
    if memory_limit is None:
        return 0
    if not isinstance(memory_limit, numbers.Integral) or not 0 < memory_limit < 1 << 64:
        raise InputError(f"`memory_limit` is a positive number of bytes or None, got {describe(memory_limit)}")
    return int(memory_limit)
