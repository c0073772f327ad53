"""Runs a graph app on a program's own arrays: `ids, depths = hetc.graph.run("bfs", sources, targets, source=1)`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._hetc_v1.errors import InputError, of_status
from ._hetc_v1.values import refuse_masked
from ._loader import CompileError, command

__all__ = ["Result", "run"]

_VERSION = "hetc-table 1"
_ROWS_AT_ONCE = 1 << 16

_Data = ArrayLike | Mapping[str, ArrayLike]
_Columns = list[tuple[str, NDArray[Any]]]


class Result(NamedTuple):
    """`ids` ascend. `values` has 64-bit numbers, or for a struct a record with a field for each of its scalars."""

    ids: NDArray[np.uint64]
    values: NDArray[Any]


def run(
    app: str | os.PathLike[str],
    sources: ArrayLike,
    targets: ArrayLike,
    /,
    *,
    weights: _Data | None = None,
    vertices: ArrayLike | None = None,
    data: _Data | None = None,
    directed: bool = False,
    device: str = "auto",
    **settings: Any,
) -> Result:
    """Runs a built-in app or a `.het` file. Edge `i` joins `sources[i]` and `targets[i]`, and has `weights[i]`.

    `vertices` lists those that may have no edge, and `data` goes with it. For a struct, give a structured array or a
    dict of arrays. The other keywords are the app's settings.
    """
    if data is not None and vertices is None:
        raise InputError("`data` needs `vertices`, which says whose it is")
    with tempfile.TemporaryDirectory(prefix="hetc-") as name:
        folder = Path(name)
        edges = [("source", _ids("sources", sources)), ("target", _ids("targets", targets))]
        flags = [f"--edges={_write(folder / 'edges', [*edges, *_columns('weight', weights)])}"]
        if vertices is not None:
            listed = [("id", _ids("vertices", vertices)), *_columns("data", data)]
            flags.append(f"--vertices={_write(folder / 'vertices', listed)}")
        flags += ["--table", f"--device={device}", f"--out={folder / 'out'}", *["--directed"] * bool(directed)]
        words = [f"{key}={json.dumps(value, default=lambda it: it.tolist())}" for key, value in settings.items()]
        line = [command(), "graph", *flags, "--", os.fspath(app), *words]
        done = subprocess.run(line, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        message = done.stderr.decode(errors="replace").replace(f"{folder}/", "")
        if done.returncode:
            message = message.strip().removeprefix("error: ") or f"hetc ended with status {done.returncode}"
            raise CompileError(message) if done.returncode == 1 else of_status(done.returncode, message)
        print(message, end="", file=sys.stderr)
        return _read(folder / "out")


def _unmasked(name: str, given: ArrayLike) -> NDArray[Any]:
    try:
        if isinstance(given, np.ndarray):
            refuse_masked(given)
    except InputError as error:
        raise InputError(f"`{name}`: {error}") from None
    return np.asarray(given)


def _ids(name: str, given: ArrayLike) -> NDArray[Any]:
    array = _unmasked(name, given)
    # NumPy makes floats of a list with integers on both sides of 2^63.
    if isinstance(given, list | tuple) and all(isinstance(it, int) and 0 <= it < 1 << 64 for it in given):
        return np.array(given, np.uint64)
    if array.dtype.kind not in "iu":
        raise InputError(f"`{name}` must hold integers from 0 to 2^64 - 1, not {array.dtype}")
    return array


def _columns(name: str, given: _Data | None, prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    """One for each scalar of an element. A struct's are named by its fields."""
    if given is None:
        return
    if not isinstance(given, Mapping):
        array = _unmasked(name, given)
        if array.ndim > 1 and prefix:
            for index in range(array.shape[1]):
                yield from _columns(f"{name}[{index}]", array[:, index], f"{name}[{index}].")
            return
        if not array.dtype.names:
            yield name, array
            return
        given = {field: array[field] for field in array.dtype.names}
    for field, column in given.items():
        yield from _columns(prefix + field, column, f"{prefix}{field}.")


def _write(path: Path, columns: _Columns) -> Path:
    rows = columns[0][1].size
    for name, array in columns:
        if array.shape != (rows,) or array.dtype.kind not in "biuf" or not name.isprintable():
            raise InputError(f"expected {rows} numbers for {name!r}, got shape {array.shape} of {array.dtype}")
    kinds = [array.dtype.kind.replace("b", "u") for _, array in columns]
    heading = [f"{kind}:{name}" for kind, (name, _) in zip(kinds, columns, strict=True)]
    with path.open("wb") as file:
        file.write("\t".join([_VERSION, *heading]).encode() + b"\n")
        for start in range(0, rows, _ROWS_AT_ONCE):
            parts = (array[start : start + _ROWS_AT_ONCE] for _, array in columns)
            words = [part.astype(f"<{kind}8").view("<u8") for kind, part in zip(kinds, parts, strict=True)]
            file.write(np.stack(words, axis=1).tobytes())
    return path


def _read(path: Path) -> Result:
    with path.open("rb") as file:
        version, _, *heading = file.readline().decode().rstrip("\n").split("\t")
        if version != _VERSION:
            raise InputError("the `hetc` command is from another version than this package")
        fields = [(column[2:], f"<{column[0]}8") for column in heading]
        value = np.dtype(fields) if fields[0][0] else np.dtype(fields[0][1])
        rows = np.frombuffer(file.read(), [("id", "<u8"), ("value", value)])
    return Result(rows["id"].copy(), rows["value"].copy())
