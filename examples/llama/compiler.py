"""Compiles llama.het for a device and a choice of types."""

import hashlib
import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import huggingface_hub

HERE = Path(__file__).resolve().parent
# Where hetc is not installed, the checkout's own build serves.
sys.path.append(str(HERE.parents[1] / "python"))
os.environ["PATH"] += os.pathsep + str(HERE.parents[1] / "target/release")
hetc = importlib.import_module("hetc")

TARGETS = {"cuda": "ptx", "vulkan": "spirv", "opencl": "opencl", "cpu": "cpu"}


def resolve(device: str) -> str:
    """The device that `auto` stands for, since the weights are to stay in one place."""
    if device != "auto":
        return device
    listing = json.loads(subprocess.check_output(["hetc", "devices", "--format", "json"]))
    return next(it["name"] for it in listing["devices"] if it["default"])


def load(device: str, weights: str, activations: str) -> Any:
    targets = [target for kind, target in TARGETS.items() if kind in device]
    return hetc.load(entry_point(weights, activations), targets=targets or ["cpu"])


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
