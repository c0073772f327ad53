"""A tiny random checkpoint, and the textbook model in NumPy and f64."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save_file

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/llama"
sys.path.append(str(EXAMPLE))

LAYERS, WIDTH, HIDDEN, HEADS, GROUPS, SIZE, VOCABULARY, CONTEXT = 2, 64, 160, 8, 2, 36, 257, 96
# Some waves are slowed, some are blended and some stay.
SCALING = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "hidden_size": WIDTH,
    "intermediate_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": GROUPS,
    "head_dim": SIZE,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": CONTEXT,
    "rms_norm_eps": 1e-2,
    "rope_theta": 500.0,
    "rope_scaling": {"rope_type": "llama3", **SCALING},
}
TEMPLATE = "{% for it in messages %}<{{ it.role }}>{{ it.content }}{% endfor %}<assistant>"


def tensors() -> dict[str, np.ndarray]:
    """Every format holds these exactly: each is a byte times a power of two, and each block of 32 reaches 127."""
    random = np.random.default_rng(1)

    def matrix(rows: int, columns: int) -> np.ndarray:
        blocks = random.integers(-127, 128, (rows, columns // 32, 32))
        blocks[:, :, 5] = random.choice([-127, 127], blocks.shape[:2])
        return (blocks * 2.0 ** random.integers(-11, -8, (*blocks.shape[:2], 1))).reshape(rows, columns)

    made = {"model.embed_tokens": matrix(VOCABULARY, WIDTH), "lm_head": matrix(VOCABULARY, WIDTH)}
    norms = ["model.norm"]
    for layer in (f"model.layers.{layer}" for layer in range(LAYERS)):
        attention = {"q": (HEADS * SIZE, WIDTH), "k": (GROUPS * SIZE, WIDTH), "v": (GROUPS * SIZE, WIDTH)}
        made |= {f"{layer}.self_attn.{name}_proj": matrix(*shape) for name, shape in attention.items()}
        made |= {f"{layer}.mlp.{name}_proj": matrix(HIDDEN, WIDTH) for name in ("gate", "up")}
        made[f"{layer}.self_attn.o_proj"] = matrix(WIDTH, HEADS * SIZE)
        made[f"{layer}.mlp.down_proj"] = matrix(WIDTH, HIDDEN)
        norms += [f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm"]
    made |= {name: random.integers(64, 192, WIDTH) / 128 for name in norms}
    return {f"{name}.weight": it.astype(np.float32) for name, it in made.items()}


def save(folder: Path, weights: dict[str, np.ndarray], **changes: Any) -> Path:
    """In two shards, with a token for each byte."""
    folder.mkdir()
    homes = {name: f"model-{at % 2}.safetensors" for at, name in enumerate(weights)}
    for shard in set(homes.values()):
        save_file({name: it for name, it in weights.items() if homes[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    # A byte that does not print is spelt by a later character.
    spare = iter(range(256, 512))
    letters = [chr(byte if chr(byte).isprintable() and byte != ord(" ") else next(spare)) for byte in range(256)]
    model = {"type": "BPE", "vocab": {letter: byte for byte, letter in enumerate(letters)}, "merges": []}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "pre_tokenizer": level, "decoder": level}))
    return folder


def logits(weights: dict[str, np.ndarray], tokens: list[int]) -> np.ndarray:
    """After each token."""
    count = len(tokens)
    frequencies = 500.0 ** (-np.arange(0, SIZE, 2) / SIZE)
    waves = 2 * np.pi / frequencies
    smooth = (64 / waves - 1) / 3
    blended = (1 - smooth) * frequencies / 8 + smooth * frequencies
    frequencies = np.select([waves < 64 / 4, waves > 64], [frequencies, frequencies / 8], blended)
    turns = np.exp(1j * np.arange(count)[:, None] * frequencies)

    def norm(x: np.ndarray, name: str) -> np.ndarray:
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-2) * weights[f"{name}.weight"]

    def linear(x: np.ndarray, name: str) -> np.ndarray:
        return x @ weights[f"{name}.weight"].T

    def heads(x: np.ndarray) -> np.ndarray:
        split = x.reshape(count, -1, SIZE).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), axis=0)

    def rotate(x: np.ndarray) -> np.ndarray:
        turned = (x[..., : SIZE // 2] + 1j * x[..., SIZE // 2 :]) * turns
        return np.concatenate([turned.real, turned.imag], axis=2)

    x = weights["model.embed_tokens.weight"][tokens].astype(np.float64)
    for layer in (f"model.layers.{layer}" for layer in range(LAYERS)):
        q, k, v = (heads(linear(norm(x, f"{layer}.input_layernorm"), f"{layer}.self_attn.{it}_proj")) for it in "qkv")
        odds = np.tril(np.exp(rotate(q) @ rotate(k).swapaxes(1, 2) / np.sqrt(SIZE)))
        mixed = (odds / odds.sum(axis=2, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x += linear(mixed, f"{layer}.self_attn.o_proj")
        gate, up = (
            linear(norm(x, f"{layer}.post_attention_layernorm"), f"{layer}.mlp.{it}_proj") for it in ("gate", "up")
        )
        x += linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    return linear(norm(x, "model.norm"), "lm_head")
