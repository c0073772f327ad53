"""Our side of each figure, through the command line that users have."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from harness.data import Input
from harness.workload import Measurement, Workload

Arguments = Mapping[str, Path | float]

TIMEOUT_SECONDS = 120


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
        flags, profile = [*workload.flags, *flags], self.folder / "profile.json"
        flags += ["--from-host", "--profile", str(profile)] if workload.from_host else []
        measured = self.bench(workload.source, workload.arguments(self.saved), device, flags)
        if not workload.from_host:
            return measured
        counts = json.loads(profile.read_text())
        return replace(measured, bytes_moved=counts["bytes_to_device"] + counts["bytes_to_host"])

    def bench(self, source: Path, arguments: Arguments, device: str, flags: Sequence[str] = ()) -> Measurement:
        printed, results = self.execute("bench", source, arguments, [*flags, "--device", device, "--format", "json"])
        return Measurement(json.loads(printed)["median_seconds"], results)

    def run(self, source: Path, arguments: Arguments, device: str) -> Measurement:
        """One call. Its time is that of the whole process, which also reads and writes the files."""
        start = time.perf_counter()
        _, results = self.execute("run", source, arguments, ["--device", device])
        return Measurement(time.perf_counter() - start, results)

    def execute(self, command: str, source: Path, arguments: Arguments, flags: list[str]) -> tuple[str, Any]:
        """What the command prints, and the results by name."""
        words = [f"{name}={it if isinstance(it, Path) else json.dumps(it)}" for name, it in arguments.items()]
        with tempfile.TemporaryDirectory(dir=self.folder) as out:
            printed = self.call(command, source, *words, *flags, "--out", out)
            return printed, {path.stem: np.load(path, mmap_mode="c") for path in Path(out).glob("*.npy")}

    def saved(self, definition: Input) -> Path:
        if definition not in self.files:
            path = self.folder / f"input{len(self.files)}.npy"
            np.save(path, definition.array())
            self.files[definition] = path
        return self.files[definition]

    def call(self, *words: str | Path, timeout: float = TIMEOUT_SECONDS) -> str:
        command = [self.binary, *words]
        done = subprocess.run(
            command, check=False, capture_output=True, text=True, env=self.environment, timeout=timeout
        )
        if done.returncode != 0:
            raise RuntimeError(f"hetc {words[0]} ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout
