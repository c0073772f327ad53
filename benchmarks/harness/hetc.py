"""Our side of each figure, through the command line that users have."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.data import Input
from harness.workload import Measurement, Workload

TIMEOUT_SECONDS = 60


class Hetc:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.environment = os.environ | {"HETC_CACHE_DIR": str(folder / "cache")}
        self.files: dict[Input, Path] = {}

    def devices(self) -> dict[str, str]:
        """The description of each device; the first of a kind goes by the kind's name."""
        listed = json.loads(self.call("devices", "--format", "json"))["devices"]
        return {device["name"].removesuffix(":0"): device["description"] for device in listed}

    def measure(self, workload: Workload, device: str, flags: Sequence[str] = ()) -> Measurement:
        values = workload.arguments(self.saved).items()
        words = [f"{name}={value if isinstance(value, Path) else json.dumps(value)}" for name, value in values]
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            profile = Path(out, "profile.json")
            words += [*workload.flags, *flags, "--device", device, "--format", "json", "--out", out]
            words += ["--from-host", "--profile", str(profile)] if workload.from_host else []
            seconds = json.loads(self.call("bench", workload.source, *words))["median_seconds"]
            results = {path.stem: np.load(path, mmap_mode="c") for path in Path(out).glob("*.npy")}
            if not workload.from_host:
                return Measurement(seconds, results)
            counts = json.loads(profile.read_text())
            return Measurement(seconds, results, counts["bytes_to_device"] + counts["bytes_to_host"])

    def saved(self, definition: Input) -> Path:
        if definition not in self.files:
            path = self.folder / f"input{len(self.files)}.npy"
            np.save(path, definition.array())
            self.files[definition] = path
        return self.files[definition]

    def call(self, *words: str | Path) -> str:
        command = [self.binary, *words]
        done = subprocess.run(
            command, check=False, capture_output=True, text=True, env=self.environment, timeout=TIMEOUT_SECONDS
        )
        if done.returncode != 0:
            raise RuntimeError(f"hetc {words[0]} ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout
