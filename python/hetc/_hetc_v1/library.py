"""One compiled program in this process: its entry points, its default plan, and its fate at a fork or at exit."""

import atexit
import ctypes
import json
import os
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from functools import update_wrapper
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from .elements import Element, Elements
from .entry import Entry, Group, Output, Parameter
from .errors import DeviceError, InputError
from .native import Native
from .plan import Plan
from .values import describe

Function = TypeVar("Function", bound=Callable[..., Any])


class _Process:
    def __init__(self) -> None:
        self.libraries: list[Library] = []
        self.may_have_drivers = False
        # GPU drivers hang or fail in a process that was forked after they had started.
        self.has_lost_drivers = False
        self._loads: Counter[tuple[str, str]] = Counter()

    def unseen_path(self, folder: str, name: str) -> str:
        """For a spelling that it has seen, the loader gives the old library, even if the file has been replaced."""
        detour = "./" * self._loads[folder, name]
        self._loads[folder, name] += 1
        return os.path.join(folder, detour + name)

    def after_fork(self) -> None:
        self.has_lost_drivers = self.may_have_drivers
        for library in self.libraries:
            library.start_afresh()

    def before_exit(self) -> None:
        """Drivers must not shut down under a running call."""
        for plan in [plan for library in self.libraries for plan in library.plans.copy()]:
            plan._settle()
            plan._native.plan_wait(plan._handle)


_process = _Process()
os.register_at_fork(after_in_child=_process.after_fork)
atexit.register(_process.before_exit)


class Library:
    def __init__(self, module_file: str, name: str, fingerprint: int, plan_class: type[Plan]) -> None:
        path = _process.unseen_path(os.path.dirname(os.path.realpath(module_file)), name)
        self._native: Native | None = Native(path, fingerprint)
        # A forked process may need the file again, when it has been replaced or removed.
        self._file, self._fingerprint = os.open(path, os.O_RDONLY), fingerprint
        self._plan_class, plan_class._library = plan_class, self
        self._default: Plan | None = None
        self._is_used = False
        self.plans: weakref.WeakSet[Plan] = weakref.WeakSet()
        self.elements = Elements()
        self.entries: dict[Callable[..., Any], Entry] = {}
        self._by_index: list[Entry] = []
        _process.libraries.append(self)

    def struct(self, description: str) -> np.dtype[Any]:
        return self.elements.described(json.loads(description)).shown

    def element(self, kind: str | np.dtype[Any]) -> Element:
        """A scalar type by its name in Het, or a struct by its dtype."""
        return self.elements.described(kind) if isinstance(kind, str) else self.elements.of_dtype(kind)

    def entry(self, parameters: list[Parameter], results: Group | Output | None) -> Callable[[Function], Function]:
        """Declares the next entry point, as a decorator of its function."""

        def declare(function: Function) -> Function:
            # Reloading a module gives its `_library` a new value, where this function's index may be another's.
            pinned = FunctionType(function.__code__, {"_library": self})
            function = cast(Function, update_wrapper(pinned, function))
            self.entries[function] = Entry(len(self._by_index), function, parameters, results)
            self._by_index.append(self.entries[function])
            return function

        return declare

    def call(self, index: int, *arguments: Any) -> Any:
        return (self._default or self.default_plan())._run(self._by_index[index], arguments)

    def default_plan(self) -> Any:
        if self._default is None:
            # Threads that meet here get the same handle, which outlives any release.
            native, plan = self.native(), object.__new__(self._plan_class)
            name = self.device_name("auto")
            plan._adopt(native, native.get(ctypes.c_uint64, native.plan_default, native.program))
            if name != b"auto":
                plan.move_to("cpu")
            self._default = self._default or plan
        return self._default

    def native(self) -> Native:
        self._is_used = True
        if self._native is None:
            # The loader takes a copy of the file for another library, with threads and locks of its own.
            with tempfile.NamedTemporaryFile(prefix="hetc-", suffix=".so") as copy:
                copy.write(os.pread(self._file, os.fstat(self._file).st_size, 0))
                copy.flush()
                fresh = Native(copy.name, self._fingerprint)
            self._native = self._native or fresh
        return self._native

    def start_afresh(self) -> None:
        if self._native and self._is_used:
            self._native.abandon()
            self._native, self._default, self.plans = None, None, weakref.WeakSet()

    def device_name(self, device: str) -> bytes:
        if not isinstance(device, str) or not device.isprintable() or ";" in device:
            raise InputError(f"expected the name of a device, got {describe(device)}")
        if _process.has_lost_drivers:
            if device not in ("auto", "cpu"):
                raise DeviceError(
                    f"`{device}` cannot run in a process that was forked after hetc had looked for a GPU: "
                    "use `cpu`, or start the process with multiprocessing's `spawn` method"
                )
            return b"cpu"
        _process.may_have_drivers |= device != "cpu"
        return device.encode()

    def candidates(self, devices: Sequence[str] | None) -> bytes | None:
        if devices is None:
            return None if self.device_name("auto") == b"auto" else b"cpu"
        if isinstance(devices, str) or not devices:
            raise InputError(f"`among` is a list of devices, got {describe(devices)}")
        return b";".join(map(self.device_name, devices))
