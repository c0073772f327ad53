"""One exception for each exit status of the command line."""

import re


class Error(Exception):
    """The base of hetc's errors."""


class InputError(Error, TypeError, ValueError):
    """An argument does not fit its parameter, or something was used after it was closed."""


class RunError(Error, RuntimeError):
    """The program failed one of its checks, such as an index or an `assert`, at `file`, `line` and `column`."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        place = re.match(r"(.*?):(\d+):(\d+): ", message, re.DOTALL)
        self.file: str = place[1] if place else ""
        self.line: int = int(place[2]) if place else 0
        self.column: int = int(place[3]) if place else 0


class DeviceError(Error, RuntimeError):
    """The device is missing, has failed or is out of memory."""


def of_status(status: int, message: str) -> Error:
    return {2: InputError, 3: RunError, 4: DeviceError}.get(status, Error)(message)
