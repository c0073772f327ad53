"""The ways to run a problem. Each starts every call from the given arguments, and restores them outside its time."""

import copy
import ctypes
import importlib
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from harness.data import Input, aligned
from harness.gpu import on_host
from harness.hetc import Hetc
from harness.peers import (
    GPU_FLUSH_BYTES,
    address,
    clang,
    cpu_clock,
    gpu_clock,
    median_seconds,
    shared_library,
    wall_seconds,
)
from harness.workload import Measurement

from . import in_torch
from .kernels import Problem, Results

# A call that takes longer than this is timed only once.
LONG_SECONDS = 1.0
OPTIMISED = ("-O3", "-march=native", "-shared", "-fPIC")
POLLY = ("-polly", "-polly-parallel", "-polly-vectorizer=stripmine")


class Side:
    description: str
    # Whether the time of a few steps tells that of many.
    scales_with_steps = False

    def measure(self, problem: Problem) -> Measurement:
        raise NotImplementedError

    def results(self, problem: Problem) -> Results:
        results: Results = self.measure(problem).results
        return results


@dataclass(frozen=True)
class Ours(Side):
    description: str
    hetc: Hetc
    device: str
    scales_with_steps = True

    def measure(self, problem: Problem) -> Measurement:
        source, arguments = problem.kernel.source, problem.arguments(self.hetc.saved)
        if self.device == "cpu":
            # `hetc bench` makes eight calls. Once the cache is filled, a whole run is barely longer than a long call.
            self.results(problem.kernel.problem(on_gpu=False, shrink=sys.maxsize))
            once = self.hetc.run(source, arguments, self.device)
            if once.seconds > LONG_SECONDS:
                return once
        return self.hetc.bench(source, arguments, self.device)

    def results(self, problem: Problem) -> Results:
        results: Results = self.hetc.run(problem.kernel.source, problem.arguments(self.hetc.saved), self.device).results
        return results


@dataclass(frozen=True)
class Loops(Side):
    """The C file beside the kernel. Unlike hetc, it has constant sizes, no checks, and its memory ready."""

    description: str
    command: tuple[str, ...]
    scales_with_steps = True

    @staticmethod
    def installed() -> list["Loops"]:
        gcc = Loops("gcc", ("gcc", *OPTIMISED))
        if not (path := clang()):
            print("warning: there is no clang, so Polly is left out of the peers", file=sys.stderr)
            return [gcc]
        polly = (word for flag in POLLY for word in ("-mllvm", flag))
        return [gcc, Loops("Polly", (path, *OPTIMISED, "-ffp-contract=fast", *polly, "-lgomp"))]

    def measure(self, problem: Problem) -> Measurement:
        macros = [f"-D{name.upper()}={size}" for name, size in problem.sizes.items()]
        kernel = shared_library([*self.command, *macros], problem.kernel.source.with_suffix(".c")).kernel
        data = {name: value for name, value in problem.data.items() if name not in problem.sizes}
        arrays = {name: aligned(it.shape, it.type_name) for name, it in data.items() if isinstance(it, Input)}
        words = [ctypes.c_double(it) if isinstance(it, float) else address(arrays[name]) for name, it in data.items()]
        given, clock = problem.arguments(Input.array), cpu_clock()

        def run() -> float:
            for name, array in arrays.items():
                array[...] = given.get(name, 0)
            return clock(partial(kernel, *words))

        return Measurement(settled_seconds(run), arrays)


class Torch(Side):
    description = "PyTorch"

    def measure(self, problem: Problem) -> Measurement:
        function, clock = getattr(in_torch, problem.kernel.function), gpu_clock()
        given, results = problem.arguments(lambda definition: on_host(definition).cuda()), list[Any]()

        def run() -> float:
            arguments = copy.deepcopy(given)
            results.clear()
            return clock(lambda: results.append(function(**arguments)))

        # A first call may load a library, which would pass for a long call.
        function(**problem.kernel.brief(problem).arguments(lambda definition: on_host(definition).cuda()))
        return Measurement(settled_seconds(run), problem.named(results[0], lambda tensor: tensor.cpu().numpy()))


class Jax(Side):
    description = "JAX"
    # So many short calls are queued at once.
    QUEUED = 16

    def measure(self, problem: Problem) -> Measurement:
        jax = loaded_jax()
        function = getattr(importlib.import_module(".in_jax", __package__), problem.kernel.function)
        arguments = problem.arguments(lambda definition: jax.device_put(definition.array()))
        arrays = {name: value for name, value in arguments.items() if isinstance(value, jax.Array)}
        constants = {name: value for name, value in arguments.items() if name not in arrays}
        call = partial(jax.jit(partial(function, **constants)).lower(**arrays).compile(), **arrays)
        results = problem.named(call())
        seconds = settled_seconds(partial(wall_seconds, lambda: jax.block_until_ready(call())))
        return Measurement(self.device_seconds(call) if seconds < 0.005 else seconds, results)

    def device_seconds(self, call: Callable[[], Any]) -> float:
        """What a call adds to a queue of cache flushes, which hide the host's part. JAX has no clock on the GPU."""
        jax = loaded_jax()
        flush = jax.jit(lambda ballast: ballast + 1, donate_argnums=0)
        ballast = jax.numpy.zeros(GPU_FLUSH_BYTES // 4, np.int32)

        def queue(between: Callable[[], Any]) -> None:
            nonlocal ballast
            for _ in range(self.QUEUED):
                between()
                ballast = flush(ballast)
            ballast.block_until_ready()

        added = (wall_seconds(partial(queue, call)) - wall_seconds(partial(queue, tuple)) for _ in range(9))
        return statistics.median(added) / self.QUEUED


@cache
def loaded_jax() -> Any:
    # Otherwise it takes most of the GPU's memory from the other sides.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    return jax


def settled_seconds(run: Callable[[], float]) -> float:
    """The median time, of fewer calls the longer they are."""
    first = run()
    if first > LONG_SECONDS:
        return first
    return statistics.median(run() for _ in range(3)) if first > LONG_SECONDS / 10 else median_seconds(run)
