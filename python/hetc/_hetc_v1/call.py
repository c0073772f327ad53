"""Submitted calls, and waits for them that Ctrl-C can interrupt."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .array import Array
from .entry import Entry
from .native import Native

if TYPE_CHECKING:
    from .plan import Plan

Result = TypeVar("Result")


class Call(Generic[Result]):
    """A submitted call. `await` it for what `read` gives."""

    __slots__ = ("_arrays", "_entry", "_handle", "_plan")

    def __init__(self, plan: Plan, handle: ctypes.c_uint64, entry: Entry, arrays: list[Array]) -> None:
        self._plan = plan
        self._handle = handle
        self._entry = entry
        self._arrays = arrays

    @property
    def results(self) -> Any:
        """What the function returns, with an `Array` for each value. Later calls can take them at once."""
        return self._entry.grouped(self._arrays)

    def is_done(self) -> bool:
        native = self._plan._native
        return bool(native.get(ctypes.c_int, native.call_is_done, self._handle))

    def wait(self) -> None:
        """Waits for the call, and raises its failure, as often as asked."""
        native = self._plan._native
        sleep_until_done(native, self._handle)
        native.check(native.call_wait(self._handle))

    def read(self) -> Result:
        """Waits, and gives the results as a plain call does."""
        self.wait()
        values = [output.value(array.read()) for output, array in zip(self._entry.outputs, self._arrays)]
        return self._entry.grouped(values)  # type: ignore[no-any-return, unused-ignore]

    def __await__(self) -> Generator[Any, None, Result]:
        import asyncio  # Slow to import, and the caller has done so.

        return asyncio.to_thread(self.read).__await__()


def sleep_until_done(native: Native, call: ctypes.c_uint64) -> None:
    """Looks less and less often, which adds at most a thirtieth to a long wait."""
    start, is_done = time.perf_counter(), ctypes.c_int()
    while not native.call_is_done(call, ctypes.byref(is_done)) and not is_done.value:
        waited = time.perf_counter() - start
        # The shortest sleep takes about this long.
        if waited > 60e-6:
            time.sleep(min(waited / 32, 0.01))
