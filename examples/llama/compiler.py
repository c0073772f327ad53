"""Compiles llama.het for a device and a choice of types."""

import hashlib
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import huggingface_hub

HERE = Path(__file__).resolve().parent
# Where hetc is not installed, the checkout's own build serves.
sys.path.append(str(HERE.parents[1] / "python"))
# An environment that was not activated has the wheel's command beside its Python.
os.environ["PATH"] += os.pathsep.join(["", sysconfig.get_path("scripts"), str(HERE.parents[1] / "target/release")])
hetc = importlib.import_module("hetc")

TARGETS = {"cuda": "ptx", "vulkan": "spirv", "opencl": "opencl", "cpu": "cpu"}


def resolve(device: str) -> str:
    """The device that `auto` stands for, since the weights are to stay in one place. A missing one fails here, since
    compiling takes a while."""
    if not shutil.which("hetc"):
        raise hetc.Error("the `hetc` command was not found: install its wheel, or run `./dev build`")
    if device == "cpu":
        return device
    listing = json.loads(subprocess.check_output(["hetc", "devices", "--format", "json"]))
    if device == "auto":
        return next(it["name"] for it in listing["devices"] if it["default"])
    for missing in (it for it in listing["missing"] if it["name"] == device.partition(":")[0]):
        raise hetc.DeviceError(missing["reason"])
    if not any(kind in device for kind in TARGETS):
        raise hetc.InputError(f"the model runs on {', '.join(TARGETS)} or auto, not on `{device}`")
    return device


def load(device: str, weights: str, activations: str) -> Any:
    targets = [target for kind, target in TARGETS.items() if kind in device]
    return hetc.load(entry_point(weights, activations), targets=targets)


def entry_point(weights: str, activations: str) -> Path:
    """An entry point is not generic, so this is a copy of llama.het with these types, beside the files it imports."""
    sources = {path.name: path.read_text("utf-8") for path in sorted(HERE.glob("*.het"))}
    entry = sources["llama.het"].replace(": bf16[", f": {'weights::Block' if weights == 'q8' else weights}[")
    entry = re.sub(r"\b(keys|values): f32", rf"\1: {activations}", entry)
    sources["llama.het"] = entry.replace("_floats", "_blocks") if weights == "q8" else entry
    digest = hashlib.sha256(repr(sources).encode()).hexdigest()
    folder = huggingface_hub.cached_assets_path("hetc", "llama", digest[:16])
    for name, text in sources.items():
        if not (folder / name).is_file() or (folder / name).read_text("utf-8") != text:
            (folder / name).write_text(text, "utf-8")
    return folder / "llama.het"
