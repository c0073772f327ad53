"""Our side of each figure, through the command line that users have."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np
from peers import Measurement
from workloads import ALPHA, PROGRAMS, Workload

TIMEOUT_SECONDS = 60


class Hetc:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder = binary, folder
        self.environment = os.environ | {"HETC_CACHE_DIR": str(folder / "cache")}

    def devices(self) -> dict[str, str]:
        """The description of each device; the first of a kind goes by the kind's name."""
        listed = json.loads(self.call("devices", "--format", "json"))["devices"]
        return {device["name"].removesuffix(":0"): device["description"] for device in listed}

    def measure(self, workload: Workload, device: str) -> Measurement:
        arguments = [f"a={ALPHA}"] if workload.operation == "saxpy" else []
        for name, array in zip("xy", workload.inputs(), strict=False):
            path = self.folder / f"{name}{array.shape}.npy"
            if not path.exists():
                np.save(path, array)
            arguments.append(f"{name}={path}")
        program, out = PROGRAMS / f"{workload.program}.het", self.folder / "out"
        timing = self.call("bench", program, *arguments, "--device", device, "--format", "json", "--out", out)
        (path,) = out.iterdir()
        result = np.load(path, mmap_mode="r")
        path.unlink()
        return Measurement(json.loads(timing)["median_seconds"], result)

    def compile_seconds(self, target: str) -> float:
        return self.seconds(3, "compile", PROGRAMS / "matmul.het", "-o", self.folder / "compiled", "--target", target)

    def cached_run_seconds(self) -> float:
        return self.seconds(21, "run", PROGRAMS / "matmul.het", "--device", "cpu", "x=random:8x8", "y=random:8x8")

    def excess_host_bytes(self, count: int) -> float:
        """The peak resident memory of saxpy on `cpu`, compilation included, less its two arrays.

        Linux counts the parent's peak in the child's, so this comes before any data is made.
        """
        command = [str(self.binary), *saxpy_words("cpu", count)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=self.environment) as run:
            _, status, usage = os.wait4(run.pid, 0)
        if status != 0:
            raise RuntimeError(f"hetc run ended with status {os.waitstatus_to_exitcode(status)}")
        return usage.ru_maxrss * 1024 - 8 * count

    def excess_gpu_bytes(self, count: int) -> float:
        profile = self.folder / "profile.json"
        self.call(*saxpy_words("cuda", count), "--profile", profile)
        return float(json.loads(profile.read_text())["peak_device_bytes"] - 8 * count)

    def seconds(self, runs: int, *words: str | Path) -> float:
        """The median wall time of a command."""

        def once() -> float:
            start = time.perf_counter()
            self.call(*words)
            return time.perf_counter() - start

        return statistics.median(once() for _ in range(runs))

    def call(self, *words: str | Path) -> str:
        command = [self.binary, *words]
        done = subprocess.run(
            command, check=False, capture_output=True, text=True, env=self.environment, timeout=TIMEOUT_SECONDS
        )
        if done.returncode != 0:
            raise RuntimeError(f"hetc {words[0]} ended with status {done.returncode}: {done.stderr.strip()}")
        return done.stdout


class OnCuda:
    """The peer of `vulkan` and `opencl`: the same program through `cuda`."""

    description = "hetc on `cuda`"

    def __init__(self, hetc: Hetc) -> None:
        self.hetc = hetc

    def measure(self, workload: Workload) -> Measurement:
        return self.hetc.measure(workload, "cuda")


def saxpy_words(device: str, count: int) -> list[str]:
    return ["run", str(PROGRAMS / "saxpy.het"), "--device", device, "a=2", f"x=random:{count}", f"y=random:{count}"]
