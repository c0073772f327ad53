"""Arrays that live on a plan's device."""

from __future__ import annotations

import ctypes
import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from . import dlpack
from .elements import Element
from .errors import InputError
from .native import MAX_RANK, Owner, bytes_at

if TYPE_CHECKING:
    from .plan import Plan


class Array:
    """An array on a plan's device, from `upload`, `zeros` or a call. Its contents move only when they must."""

    __slots__ = ("__weakref__", "_element", "_handle", "_plan", "_shape")

    def __init__(self, plan: Plan, handle: ctypes.c_uint64, element: Element) -> None:
        self._handle = handle
        self._plan = plan
        self._element = element
        self._shape: tuple[int, ...] | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that `read` gives."""
        return self._element.shown

    @property
    def shape(self) -> tuple[int, ...]:
        """For a submitted call's result, this waits for the call."""
        if self._shape is None:
            native, rank, shape = self._plan._native, ctypes.c_uint64(), (ctypes.c_int64 * MAX_RANK)()
            self._plan._settle()
            native.check(native.array_shape(self._handle, ctypes.byref(rank), shape))
            self._shape = tuple(shape[: rank.value])
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def read(self) -> NDArray[Any]:
        """A copy on the host, once the calls submitted so far have ended. Fails if the last to write the array did."""
        return self._element.show(self._read_stored())

    def item(self) -> Any:
        """The only element, as a Python value."""
        return self.read().item()

    def write(self, values: Any) -> None:
        """Replaces the contents by `values`, of the same type and shape, after the calls submitted so far."""
        stored, native = self._plan._stored(values, self._element), self._plan._native
        if stored.shape != self.shape:
            raise InputError(f"expected values of the shape {self.shape}, got {stored.shape}")
        self._plan._settle()
        native.check(native.array_write(self._handle, stored.ctypes.data, stored.nbytes))

    def close(self) -> None:
        """Frees the memory now, rather than when the array is collected. Submitted calls keep what they use."""
        self._plan._native.release(self._handle)

    def __enter__(self) -> Array:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("Array objects cannot be copied or pickled")

    def __bool__(self) -> bool:
        return bool(self.read())

    def __repr__(self) -> str:
        shape = "" if self._shape is None else list(self._shape)
        return f"<Array of {self._element.name}{shape}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InputError("NumPy can share an Array's memory only through from_dlpack")
        return np.asarray(self.read(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._lend()[1]

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """The array's own memory: the GPU's on CUDA, else the host's. It is complete, so any stream may use it."""
        if self._element.is_struct:
            raise BufferError("DLPack has no structs")
        address, device, loan = self._lend()
        wanted, host = device if dl_device is None else (dl_device[0], dl_device[1]), (dlpack.CPU, 0)
        if wanted != device and (wanted != host or copy is False):
            raise BufferError(f"the array is on the DLPack device {device}, not on {wanted}")
        if wanted == host and (copy or device != host):
            return dlpack.capsule(self._read_stored(), host, max_version, is_copy=True)
        if copy:
            address, device, loan = self._plan._new(self._element, self.shape, self._read_stored())._lend()
        shape, dtype = self.shape, self._element.stored
        size = math.prod(shape) * dtype.itemsize
        return dlpack.capsule(np.ndarray(shape, dtype, bytes_at(address, size, loan)), device, max_version, bool(copy))

    def _read_stored(self) -> NDArray[Any]:
        stored, native = np.empty(self.shape, self._element.stored), self._plan._native
        self._plan._settle()
        native.check(native.array_read(self._handle, stored.ctypes.data, stored.nbytes))
        return stored

    def _lend(self) -> tuple[int, tuple[int, int], Owner]:
        """The address, its DLPack device, and what keeps the memory there."""
        native, address, ordinal = self._plan._native, ctypes.c_uint64(), ctypes.c_int64()
        self._plan._settle()
        loan = native.get(
            ctypes.c_uint64, native.array_lend, self._handle, ctypes.byref(address), ctypes.byref(ordinal)
        )
        device = (dlpack.CPU, 0) if ordinal.value < 0 else (dlpack.CUDA, ordinal.value)
        return address.value, device, Owner(native.release, loan)
