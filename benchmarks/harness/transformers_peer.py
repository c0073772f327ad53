"""Hugging Face's transformers, as the peer and the reference of the Llama."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from harness.gpu import torch

WARM_UPS, RUNS = 3, 5
# Makes so many greedy tokens after a prompt, from an empty cache, and has them on the host when it returns.
Generator = Callable[[list[int], int], object]


def save_random_model(folder: Path, shrink: int) -> None:
    """Llama 3.2 1B's shape, in bf16."""
    from transformers import LlamaConfig, LlamaForCausalLM

    scaling = {"factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    config = LlamaConfig(
        num_hidden_layers=max(2, 16 // shrink),
        hidden_size=2048 // shrink,
        intermediate_size=8192 // shrink,
        num_attention_heads=32,
        num_key_value_heads=8,
        head_dim=max(2, 64 // shrink),
        vocab_size=128256 // shrink,
        max_position_embeddings=131072,
        rms_norm_eps=1e-5,
        rope_theta=500000.0,
        rope_scaling={"rope_type": "llama3", "original_max_position_embeddings": 8192, **scaling},
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)


def load(folder: Path, type_name: str, place: str) -> Any:
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(folder, dtype=getattr(torch, type_name)).to(place).eval()


def last_logits(model: Any, tokens: list[int], count: int) -> np.ndarray:
    with torch.no_grad():
        return model(torch.tensor([tokens], device=model.device), logits_to_keep=count).logits[0].float().cpu().numpy()


def by_generate(model: Any, **options: Any) -> Generator:
    """With a static cache on a GPU, it compiles its steps of decoding."""

    def generate(prompt: list[int], count: int) -> object:
        ids = torch.tensor([prompt], device=model.device)
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        mask = torch.ones_like(ids)
        return model.generate(ids, attention_mask=mask, do_sample=False, pad_token_id=0, **lengths, **options).tolist()

    return generate


def by_loop(model: Any, context: int) -> Generator:
    """Spares the peer the bookkeeping of `generate`, and compiles the prompt's pass too."""
    from transformers import StaticCache

    cache = StaticCache(config=model.config, max_cache_len=context)

    def step(ids: Any, positions: Any) -> Any:
        places = {"position_ids": positions[None], "cache_position": positions}
        return model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1, **places).logits.argmax(-1)

    fast = torch.compile(step, mode="reduce-overhead", fullgraph=True, dynamic=False)

    @torch.no_grad()
    def generate(prompt: list[int], count: int, step: Callable[..., Any] = fast) -> object:
        cache.reset()
        ids, positions = torch.tensor([prompt], device=model.device), torch.arange(len(prompt), device=model.device)
        tokens = []
        for _ in range(count):
            ids, positions = step(ids, positions).clone(), positions[-1:] + 1
            tokens.append(ids.item())
        return tokens

    # The cache takes its memory on first use, which must not be inside a graph.
    generate([0], 1, step)
    return generate


def timed(generate: Generator, prompt: list[int], count: int) -> float:
    """The median seconds for `count` steps of decoding after the prompt, or with 0 for the prompt itself."""

    def seconds(tokens: int) -> float:
        times = []
        for _ in range(WARM_UPS + RUNS):
            start = time.perf_counter()
            generate(prompt, tokens)
            times.append(time.perf_counter() - start)
        return median(times[WARM_UPS:])

    return seconds(count + 1) - seconds(1) if count else seconds(1)


def fastest(ways: dict[str, Callable[[], Generator]], prompt: list[int], count: int) -> tuple[float, str]:
    """Each way of driving the peer fails in some versions of it, so only the failure of all counts."""
    times, failures = [], []
    for name, make in ways.items():
        try:
            # Earlier rows would count towards its limit on compiling one function again.
            torch.compiler.reset()
            times.append((timed(make(), prompt, count), name))
        except Exception as error:  # noqa: BLE001
            failures.append(error)
        print(f"{name}: {times[-1][0] if times and times[-1][1] == name else failures[-1]}", file=sys.stderr)
    if not times:
        raise failures[0]
    return min(times)
