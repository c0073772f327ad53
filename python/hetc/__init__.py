"""Compiles Het programs on demand: `hetc.load("matmul.het").matmul(a, b)`."""

from ._hetc_v1 import BFLOAT16 as bfloat16
from ._hetc_v1 import Array, Call, DeviceError, Error, InputError, Plan, RunError
from ._loader import CompileError, load

__all__ = [
    "Array",
    "Call",
    "CompileError",
    "DeviceError",
    "Error",
    "InputError",
    "Plan",
    "RunError",
    "bfloat16",
    "load",
]
