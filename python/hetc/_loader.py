"""Asks the `hetc` command for a program's module and library. The command keeps the cache."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from types import ModuleType

from ._hetc_v1 import Error, InputError

_importing = threading.RLock()


class CompileError(Error):
    """The program is wrong, or could not be built. The message is the compiler's."""


def load(
    path: str | os.PathLike[str],
    *,
    targets: Sequence[str] = (),
    strict_float: bool = False,
    no_fusion: bool = False,
    tf32: bool = False,
    sizes: Mapping[str, int] | None = None,
    tuning: str | os.PathLike[str] | None = None,
) -> ModuleType:
    """The module that `hetc compile --bind python` would write for a file, with that command's flags.

    The file is compiled only if it, one of its imports, a flag or hetc has changed since it last was.
    """
    switches = {"--strict-float": strict_float, "--no-fusion": no_fusion, "--tf32": tf32}
    flags = [flag for flag, is_set in switches.items() if is_set]
    flags += [f"--target={target}" for target in ([targets] if isinstance(targets, str) else targets)]
    flags += [f"--size={name}={value}" for name, value in (sizes or {}).items()]
    flags += [] if tuning is None else [f"--tuning={os.fspath(tuning)}"]
    words = [command(), "python-module", *flags, "--", os.fspath(path)]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    message = done.stderr.decode(errors="replace").strip()
    if done.returncode:
        kind = InputError if done.returncode == 2 else CompileError
        raise kind(message.removeprefix("error: ") or f"hetc ended with status {done.returncode}")
    if message:
        warnings.warn(message.removeprefix("warning: "), stacklevel=2)
    with _importing:
        return _imported(done.stdout)


def _imported(bundle: bytes) -> ModuleType:
    """A library can never be unloaded, so the same code gives the same module."""
    heading, _, library = bundle.partition(b"\n")
    files = json.loads(heading)
    name = f"{__package__}._{files['name']}_{hashlib.sha256(bundle).hexdigest()[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        with tempfile.TemporaryDirectory(prefix="hetc-") as folder:
            Path(folder, files["library"]).write_bytes(library)
            # As a module of this package, it shares our `Array` and our errors.
            module.__package__, module.__file__ = __package__, str(Path(folder, f"{files['name']}.py"))
            exec(compile(files["module"], f"<{files['name']}>", "exec"), vars(module))  # noqa: S102
        del module.__file__
        sys.modules[name] = module
    return sys.modules[name]


@cache
def command() -> str:
    """The one that was installed with this package, whose folder need not be on PATH."""
    for wheel in metadata.distributions(name="hetc", path=[str(Path(__file__).parents[1])]):
        for file in wheel.files or ():
            if file.name == "hetc" and os.access(file.locate(), os.X_OK):
                return str(file.locate())
    if found := shutil.which("hetc"):
        return found
    raise CompileError("the `hetc` command is neither installed with this package nor on PATH")
