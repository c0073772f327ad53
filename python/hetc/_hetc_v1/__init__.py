"""What the modules that hetc generates have in common. Unstable: use those modules, and never this one.

Modules in one folder share this package, so its name changes whenever what they ask of it does.
"""

from .arguments import Input, Mutable, Record
from .array import Array
from .call import Call
from .elements import BFLOAT16
from .entry import Group, Output, Parameter
from .errors import DeviceError, Error, InputError, RunError
from .library import Library
from .plan import Plan

__all__ = [
    "BFLOAT16",
    "Array",
    "Call",
    "DeviceError",
    "Error",
    "Group",
    "Input",
    "InputError",
    "Library",
    "Mutable",
    "Output",
    "Parameter",
    "Plan",
    "Record",
    "RunError",
]
