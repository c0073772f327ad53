"""A library's C interface, and the owners of what it hands out. ctypes releases the GIL during each call."""

import ctypes
from collections.abc import Callable
from ctypes import c_char_p, c_int, c_uint64, c_void_p
from functools import partial
from types import MethodType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, of_status

INTERFACE_VERSION = 1
MAX_RANK = 8


class Native:
    """Each attribute is the library's function `hetc_NAME`. A `Handle` is a word that is released when collected."""

    def __init__(self, path: str, fingerprint: int) -> None:
        try:
            library = ctypes.CDLL(path)
        except OSError as error:
            raise ImportError(f"cannot load {path}: {error}", path=path) from None

        def declare(name: str, *parameters: Any, result: Any = c_int) -> Any:
            try:
                return ctypes.CFUNCTYPE(result, *parameters)((f"hetc_{name}", library))
            except AttributeError:
                refuse("is not from a compatible version of hetc")

        def refuse(problem: str) -> NoReturn:
            raise ImportError(f"{path} {problem}: compile the program again", path=path) from None

        word, pointer, text = c_uint64, c_void_p, c_char_p
        self.interface_version = declare("interface_version", result=word)
        if (version := self.interface_version()) != INTERFACE_VERSION:
            refuse(f"has version {version} of hetc's interface, and its Python module has {INTERFACE_VERSION}")
        self.program = ctypes.cast(declare("program"), pointer)
        if declare("fingerprint", pointer, result=word)(self.program) != fingerprint:
            refuse("has other entry points than its Python module")

        self.error = declare("error", result=text)
        self.release = declare("release", word, result=None)
        self._release_handle = declare("release", result=None)
        # Each submit makes some, so neither making one nor its finaliser runs Python code.
        finaliser = property(partial(MethodType, self._release_handle))
        self.Handle: type[c_uint64] = type("Handle", (c_uint64,), {"__del__": finaliser, "__slots__": ()})
        self.free = declare("free", pointer, result=None)
        self.plan_open = declare("plan_open", pointer, text, word, pointer)
        self.plan_default = declare("plan_default", pointer, pointer)
        self.plan_move = declare("plan_move", word, text)
        self.plan_limit_memory = declare("plan_limit_memory", word, word)
        self.plan_device = declare("plan_device", word, pointer)
        self.plan_wait = declare("plan_wait", word)
        self.plan_time_kernels = declare("plan_time_kernels", word, c_int)
        self.plan_take_profile = declare("plan_take_profile", word, pointer)
        self.plan_stream = declare("plan_stream", word, pointer)
        self.plan_call = declare("plan_call", word, word, text, c_int, pointer)
        # Its caller passes two words and three pointers as such, since converting them would take longer than the call.
        self.plan_submit = declare("plan_submit")
        self.plan_warm_up = declare("plan_warm_up", word, word, text)
        self.plan_keep_fastest = declare("plan_keep_fastest", word, word, text, text)
        self.array_new = declare("array_new", word, text, word, pointer, pointer, pointer)
        self.array_borrow_cuda = declare("array_borrow_cuda", word, text, word, pointer, word, word, c_int, pointer)
        self.array_shape = declare("array_shape", word, pointer, pointer)
        self.array_read = declare("array_read", word, pointer, word)
        self.array_write = declare("array_write", word, pointer, word)
        self.array_lend = declare("array_lend", word, pointer, pointer, pointer)
        self.call_is_done = declare("call_is_done", word, pointer)
        self.call_wait = declare("call_wait", word)

    def check(self, status: int) -> None:
        if status:
            raise of_status(status, self.error().decode(errors="replace"))

    def get(self, kind: Any, function: Callable[..., int], *arguments: Any) -> Any:
        """What a function leaves in its last parameter, which points to a `kind`."""
        result = kind()
        self.check(function(*arguments, ctypes.byref(result)))
        return result.value

    def abandon(self) -> None:
        """After a fork, the library's threads are gone and may hold its locks, so nothing may enter it again."""

        def refuse(*arguments: Any) -> NoReturn:
            raise InputError("a plan, an array or a call cannot be used in a process that was forked after it was made")

        for name in vars(self).keys() - {"program", "interface_version", "release", "_release_handle", "Handle", "free"}:
            setattr(self, name, refuse)
        # Closing a plan asks this, and must not fail.
        self.call_is_done = lambda *arguments: 2
        # Owners hold these function objects, so the objects themselves must lead to something harmless.
        for function in (self.release, self._release_handle, self.free):
            c_void_p.from_buffer(function).value = c_void_p.from_buffer(self.interface_version).value


class Owner:
    """Releases a handle when it is collected."""

    # A finaliser that ran Python code would swallow any Ctrl-C that arrived meanwhile, so each object has a native one.
    __slots__ = ("__del__", "__weakref__", "_handle")

    def __init__(self, release: Callable[[int], None], handle: int) -> None:
        self._handle = handle
        self.__del__ = partial(release, handle)

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"{type(self).__name__} objects cannot be copied or pickled")


class _Memory:
    def __init__(self, address: int, size: int, owner: object, is_writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, not is_writable),
        }


def bytes_at(address: int, size: int, owner: object, is_writable: bool = True) -> NDArray[np.uint8]:
    """The memory itself, which keeps its owner alive."""
    return np.asarray(_Memory(address, size, owner, is_writable)) if size else np.empty(0, np.uint8)


def sizes(shape: tuple[int, ...]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(shape))(*shape)
