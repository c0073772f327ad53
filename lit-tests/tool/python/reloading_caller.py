"""Modules that share a folder, and one that is compiled again while it is in use, as in a notebook."""

import importlib
import subprocess
from pathlib import Path


def build(file: str, **results: int) -> None:
    Path(file).write_text("".join(f"pub fn {name}() -> i64 {{ return {it}; }}\n" for name, it in results.items()))
    subprocess.run(["hetc", "compile", file, "-o", ".", "--target", "cpu", "--bind", "python"], check=True)
    importlib.invalidate_caches()


build("numpy.het", f=9)
build("my-file.het", f=1)
other, module = importlib.import_module("numpy_"), importlib.import_module("my_file")
first = module.f
assert (other.f(), first()) == (9, 1)

build("my-file.het", f=2)
assert importlib.reload(module).f() == 2

build("my-file.het", a=3, f=4)
importlib.reload(module)
assert (module.a(), module.Plan("cpu").call(module.f), first(), other.f()) == (3, 4, 1, 9)
