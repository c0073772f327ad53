"""examples/llama against transformers: SmolLM2 on `cpu`, and on a GPU a random model of Llama 3.2 1B's shape.

It needs PyTorch, transformers and the example's requirements. Only `cpu` needs the network, to fetch its model. An
error is the root mean square of the logits' differences from transformers' in f32, over that of the logits.
Decoding's goal is a share of a GPU's bandwidth, and on `cpu` the speed of llama.cpp, given `llama-bench` and `gguf`.
"""

import importlib.util
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from harness import llama_cpp
from harness import transformers_peer as peer
from harness.gpu import torch
from harness.hetc import Hetc
from harness.peers import median_seconds, wall_seconds
from harness.report import (
    Comparison,
    Overhead,
    Row,
    cell,
    print_comparisons,
    print_table,
    recording_failure,
)
from harness.workload import BENCHMARKS

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DECODED, SHORT_PROMPT, LONG_PROMPT = 128, 16, 512
# The steps of decoding whose logits are checked, after the prompt's.
CHECKED = 4
TOLERANCES = {"f32": 1e-3, "bf16": 4e-2}
BANDWIDTH_SHARE = 0.7
MEMORY_LIMIT_PERCENT = 10


def measure(hetc: Hetc, device: str, hardware: str, chosen: re.Pattern[str], shrink: int) -> Iterator[Row]:
    if importlib.util.find_spec("transformers") is None:
        print("The Llama is left out, since transformers is not installed.\n")
        return
    decoded, prompt = max(2, DECODED // shrink), max(2, LONG_PROMPT // shrink)
    name = "SmolLM2-135M" if device == "cpu" else "1B shape"
    # The name, the prompt's length, the tokens decoded, and the ratios aimed for.
    cases = [
        (f"{name}, decoding {decoded} tokens", SHORT_PROMPT, decoded, 1.5 if device == "cpu" else 2.0),
        (f"{name}, prefill of {prompt} tokens", prompt, 0, None if device == "cpu" else 0.6),
    ]
    rows = []
    for title, length, count, must in (case for case in cases if chosen.search(case[0])):
        rows.append(Comparison(title, suite="llama", device=device, must=must, goal=must if count and must else 1.0))
        with recording_failure(rows[-1]):
            compare(rows[-1], hetc, shrink, length, count)
        yield rows[-1]
    print_comparisons(f"Llama on `{device}`: {hardware}.", rows)
    memory = Overhead(f"{name}, peak memory beyond weights and cache on `{device}`", unit="%", limit=MEMORY_LIMIT_PERCENT)
    if device != "cpu" and chosen.search(memory.name):
        with recording_failure(memory):
            memory.value = excess_percent(hetc, device, shrink, prompt, decoded)
        yield memory
        cells = [[memory.name, cell(memory.value, ".1f"), str(memory.limit)]]
        print_table("Over the prompt and the decoding, in percent.", ["Figure", "Measured", "Limit"], cells, 1)


def excess_percent(hetc: Hetc, device: str, shrink: int, length: int, count: int) -> float:
    """Of all the device's memory that the plan holds, the idle blocks of its pool included."""
    example = import_example(hetc)
    ours = example.Model(example.Checkpoint(model_folder(hetc, device, shrink)), device, length + count)
    prompt = np.random.default_rng(0).integers(ours.shape.vocabulary, size=length).tolist()
    list(ours.generate(prompt, example.Sampling()))
    return float(100 * (ours.plan.take_profile()["peak_held_bytes"] / (ours.weight_bytes + ours.cache_bytes) - 1))


def compare(row: Comparison, hetc: Hetc, shrink: int, length: int, count: int) -> None:
    example, folder = import_example(hetc), model_folder(hetc, row.device, shrink)
    context = length + max(count, CHECKED) + 1
    ours = example.Model(example.Checkpoint(folder), row.device, context)
    tokens = np.random.default_rng(0).integers(ours.shape.vocabulary, size=length + CHECKED).tolist()
    prompt, logits = tokens[:length], []
    for part in [prompt, *([token] for token in tokens[length:])]:
        ours.step(part, example.Sampling())
        logits.append(ours.logits().copy())

    # As in "Xeon, 16 threads".
    threads = int(hetc.devices()["cpu"].split()[-2])
    torch.set_num_threads(threads)
    place = "cuda" if row.device != "cpu" and torch.cuda.is_available() else "cpu"
    exact, half = (peer.load(folder, name, place) for name in ("float32", "bfloat16"))
    wanted = peer.last_logits(exact, tokens, len(logits))
    row.hetc_error = error(np.array(logits), wanted)
    row.peer_error = error(peer.last_logits(half, tokens, len(logits)), wanted)
    if not row.hetc_error <= TOLERANCES[ours.activations]:
        raise ValueError(f"the logits are off by {row.hetc_error:.1e}, beyond {TOLERANCES[ours.activations]:.1e}")

    def generate(prompt: list[int], count: int) -> object:
        ours.cached.clear()
        return list(islice(ours.generate(prompt, example.Sampling()), count))

    row.hetc_seconds = peer.timed(generate, prompt, count)
    row.peer_seconds, row.peer = peer.fastest(ways(exact, half, context), prompt, count)
    row.ratio = row.peer_seconds / row.hetc_seconds
    if count and place == "cuda":
        row.goal = round(row.peer_seconds * BANDWIDTH_SHARE * bandwidth() / (count * ours.weight_bytes), 2)
    elif count and row.device == "cpu" and llama_cpp.is_installed():
        seconds = llama_cpp.decoding_seconds(exact, hetc.folder, threads, length, count)
        row.goal = max(row.goal, round(row.peer_seconds / seconds, 2))


def import_example(hetc: Hetc) -> Any:
    os.environ["PATH"] = f"{hetc.binary.parent}{os.pathsep}{os.environ['PATH']}"
    sys.path.append(str(BENCHMARKS.parent / "examples/llama"))
    return importlib.import_module("model")


def model_folder(hetc: Hetc, device: str, shrink: int) -> Path:
    if device == "cpu":
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(REAL_MODEL, allow_patterns=["*config.json", "model.safetensors"]))
    folder = hetc.folder / "llama"
    if not folder.exists():
        peer.save_random_model(folder, shrink)
    return folder


def ways(exact: Any, half: Any, context: int) -> dict[str, Callable[[], peer.Generator]]:
    if half.device.type == "cpu":
        return {f"transformers, {name}": partial(peer.by_generate, it) for name, it in [("f32", exact), ("bf16", half)]}
    return {
        "transformers, compiled, static cache": partial(peer.by_loop, half, context),
        "transformers' generate, static cache": partial(peer.by_generate, half, cache_implementation="static"),
    }


def error(logits: np.ndarray, wanted: np.ndarray) -> float:
    """That of the worst step."""
    return float((np.linalg.norm(logits - wanted, axis=1) / np.linalg.norm(wanted, axis=1)).max())


def bandwidth() -> float:
    """The bytes a second that the card reads and writes in a large copy."""
    source, target = torch.zeros(2, 2 << 30, dtype=torch.uint8, device="cuda")

    def copy() -> None:
        target.copy_(source)
        torch.cuda.synchronize()

    return 2 * source.nbytes / median_seconds(partial(wall_seconds, copy))
