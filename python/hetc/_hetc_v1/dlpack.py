"""DLPack 1.0 and its unversioned forerunner, in both directions.

A capsule's destructor calls the tensor's deleter unless a consumer has renamed it. So we hold on to a capsule that we
take, and have NumPy make those that we give. No deleter is Python code, which could not run at exit.
"""

import ctypes
import math
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
)
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .elements import BFLOAT16, SCALARS
from .errors import InputError
from .native import bytes_at

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "b": 6}
_DTYPES = {(_CODES[dtype.kind], 8 * dtype.itemsize, 1): dtype for dtype in SCALARS.values()}
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("dl_tensor", _DLTensor),
    )


class Tensor:
    """Another library's array, whose elements lie in the `size` bytes from `start`."""

    def __init__(self, producer: Any, stream: int | None) -> None:
        # PyTorch exports a lazily negated view without its sign.
        is_negated = hasattr(producer, "resolve_neg") and producer.is_neg()
        producer = producer.resolve_neg() if is_negated else producer
        try:
            try:
                self._capsule = producer.__dlpack__(stream=stream, max_version=_VERSION)
            except TypeError:
                self._capsule = producer.__dlpack__(stream=stream)
            tensor, flags = _opened(self._capsule)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"cannot take it through DLPack: {error}") from error
        if (kind := (tensor.code, tensor.bits, tensor.lanes)) not in _DTYPES:
            raise InputError(f"Het has no type with DLPack's code, bits and lanes {kind}")
        self.dtype, self.ordinal = _DTYPES[kind], tensor.device_id
        # JAX's arrays are immutable, but its capsules do not say so.
        is_jax = type(producer).__module__.partition(".")[0] in ("jax", "jaxlib")
        self.is_writable = not flags & (_READ_ONLY | _IS_COPIED) and not (is_jax or is_negated)

        self.shape, width = tuple(tensor.shape[: tensor.ndim]), self.dtype.itemsize
        dense = [math.prod(self.shape[axis + 1 :]) for axis in range(tensor.ndim)]
        steps = tensor.strides[: tensor.ndim] if tensor.strides and 0 not in self.shape else dense
        self.is_contiguous = all(size == 1 or step == plain for size, step, plain in zip(self.shape, steps, dense))
        self._strides = [width * step for step in steps]
        reaches = [max(size - 1, 0) * stride for size, stride in zip(self.shape, self._strides)]
        self.size = 0 if 0 in self.shape else sum(map(abs, reaches)) + width
        self._offset = -sum(reach for reach in reaches if reach < 0)
        self.start = (tensor.data or 0) + tensor.byte_offset - self._offset

    def overlaps(self, other: "Tensor") -> bool:
        return max(self.start, other.start) < min(self.start + self.size, other.start + other.size)

    def within(self, span: NDArray[np.uint8]) -> NDArray[Any]:
        """The elements, given the tensor's bytes or a copy of them."""
        return np.ndarray(self.shape, self.dtype, span, self._offset, self._strides if self.size else None)

    def in_place(self) -> NDArray[Any]:
        """For a tensor in the host's memory."""
        return self.within(bytes_at(self.start, self.size, self, self.is_writable))


def is_on_cuda(producer: Any) -> bool:
    try:
        kind = producer.__dlpack_device__()[0]
    except (AttributeError, BufferError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot take it through DLPack: {error}") from error
    if kind not in (CPU, CUDA, CUDA_HOST, CUDA_MANAGED):
        raise InputError(f"it is on a device of DLPack's type {kind}, and not on the CPU or on CUDA")
    return kind in (CUDA, CUDA_MANAGED)


def capsule(array: NDArray[Any], device: tuple[int, int], max_version: tuple[int, int] | None, is_copy: bool) -> Any:
    """Describes the array's memory as being on `device`. Nothing here reads that memory."""
    is_bfloat16 = array.dtype == BFLOAT16
    options: dict[str, Any] = {"max_version": max_version} if _NUMPY_HAS_VERSIONS else {}
    made = (array.view(np.uint16) if is_bfloat16 else array).__dlpack__(**options)
    tensor, _ = _opened(made, _IS_COPIED * is_copy)
    tensor.device_type, tensor.device_id = device
    if is_bfloat16:
        tensor.code = _CODES["V"]
    if not array.size:
        tensor.data = None
    return made


def _opened(capsule: Any, more_flags: int = 0) -> tuple[_DLTensor, int]:
    name = _capsule_name(capsule)
    address = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        return _DLTensor.from_address(address), 0
    if name != b"dltensor_versioned":
        raise BufferError(f"the capsule is named {name!r}")
    managed = _DLManagedTensorVersioned.from_address(address)
    if managed.major != _VERSION[0]:
        raise BufferError(f"the capsule has version {managed.major}")
    if more_flags:
        managed.flags |= more_flags
    return managed.dl_tensor, managed.flags
