"""Reads a Hugging Face checkpoint of a Llama, and refuses what the model could not run faithfully."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

# NumPy has no bfloat16, so those are kept as their bits.
STORED: dict[str, np.dtype] = {"BF16": np.dtype("<u2"), "F16": np.dtype("<f2"), "F32": np.dtype("<f4")}
# The settings of which the model has only one value.
FIXED = {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False, "quantization_config": None}


class BadInput(Exception):
    """Its message is one line for the user."""


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    heads: int
    groups: int
    head_size: int
    vocabulary: int
    context: int


@dataclass(frozen=True)
class Tensor:
    path: Path
    offset: int
    type_name: str
    shape: tuple[int, ...]


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder, self.config = folder, read_config(folder)
        self.shape, self.constants = shape_of(self.config), constants_of(self.config)
        self.is_tied = self.config.get("tie_word_embeddings", False)
        self.tensors = {name: it for path in shards(folder) for name, it in tensors_in(path).items()}
        for name, shape in self.expected().items():
            if name not in self.tensors:
                raise BadInput(f"the tensor {name} is missing from {folder}")
            found = self.tensors[name]
            if found.shape != shape:
                raise BadInput(f"the tensor {name} has the shape {found.shape}, but config.json implies {shape}")
            if found.type_name not in STORED:
                raise BadInput(f"the tensor {name} has the unsupported type {found.type_name}")

    def expected(self) -> dict[str, tuple[int, ...]]:
        """The shape of each tensor that the model needs."""
        width, hidden, size = self.shape.width, self.shape.hidden, self.shape.head_size
        in_layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (self.shape.heads * size, width),
            "self_attn.k_proj": (self.shape.groups * size, width),
            "self_attn.v_proj": (self.shape.groups * size, width),
            "self_attn.o_proj": (width, self.shape.heads * size),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (hidden, width),
            "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }
        tables = ["model.embed_tokens.weight"] + ["lm_head.weight"] * (not self.is_tied)
        shapes = {layer_name(layer, part): it for layer in range(self.shape.layers) for part, it in in_layer.items()}
        return shapes | {"model.norm.weight": (width,)} | dict.fromkeys(tables, (self.shape.vocabulary, width))

    def read(self, name: str) -> np.ndarray:
        """A map of the file, so it takes memory only while it is held."""
        it = self.tensors[name]
        return np.memmap(it.path, STORED[it.type_name], "r", it.offset, it.shape)

    def stop_tokens(self) -> set[int]:
        path = self.folder / "generation_config.json"
        tokens = (read_json(path) if path.exists() else {}).get("eos_token_id", self.config.get("eos_token_id"))
        return {it for it in (tokens if isinstance(tokens, list) else [tokens]) if isinstance(it, int)}


def layer_name(layer: int, part: str) -> str:
    return f"model.layers.{layer}.{part}.weight"


def read_config(folder: Path) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    if (kind := config.get("model_type")) != "llama":
        named = config.get("architectures") or ""
        raise BadInput(f"unsupported architecture {kind!r} {named}".rstrip() + ": only Llama models run here")
    for name, value in FIXED.items():
        if config.get(name, value) != value:
            raise BadInput(f"unsupported architecture: config.json sets {name} to {config[name]!r}")
    return config


def read_json(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"{path} is truncated or is not JSON: {error}") from error
    if not isinstance(value, dict):
        raise BadInput(f"{path} does not hold a JSON object")
    return value


def positive(settings: dict[str, Any], name: str, default: float | None = None, whole: bool = False) -> Any:
    value = default if settings.get(name) is None else settings[name]
    if not isinstance(value, int if whole else (int, float)) or not 0 < value < math.inf:
        raise BadInput(f"config.json needs a positive {'integer' if whole else 'number'} as {name}, not {value!r}")
    return value


def shape_of(config: dict[str, Any]) -> Shape:
    def size(name: str, default: int | None = None) -> int:
        return positive(config, name, default, whole=True)

    width, heads = size("hidden_size"), size("num_attention_heads")
    groups, head_size = size("num_key_value_heads", heads), size("head_dim", width // heads)
    if heads % groups or head_size % 2:
        raise BadInput(f"unsupported architecture: {heads} heads of size {head_size} in {groups} groups")
    layers, hidden, context = (
        size("num_hidden_layers"),
        size("intermediate_size"),
        size("max_position_embeddings", 2048),
    )
    return Shape(layers, width, hidden, heads, groups, head_size, size("vocab_size"), context)


def constants_of(config: dict[str, Any]) -> tuple[float, ...]:
    """The fields of `Config` in model.het."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    kind = rope.get("rope_type", rope.get("type", "default")) if isinstance(rope, dict) else rope
    if kind == "llama3":
        names = ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"]
        scaling = [positive(rope, name) for name in names]
    elif kind in ("default", "linear"):
        # In a context of no length no wave turns, so all are slowed alike.
        scaling = [positive(rope, "factor") if kind == "linear" else 1, 1, 2, 0]
    else:
        raise BadInput(f"unsupported architecture: rotary embeddings of the type {kind!r}")
    return positive(config, "rms_norm_eps", 1e-6), positive(config | rope, "rope_theta", 10000), *scaling


def shards(folder: Path) -> list[Path]:
    whole, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if whole.exists() or not index.exists():
        return [whole]
    files = read_json(index).get("weight_map")
    if not isinstance(files, dict):
        raise BadInput(f"{index} has no weight_map")
    return sorted({folder / str(name) for name in files.values()})


def tensors_in(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise BadInput(f"the weights file {path} is missing")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
    except (safetensors.SafetensorError, OSError) as error:
        raise BadInput(f"{path} is truncated or damaged: {error}") from error
    # The library has checked the header, but gives NumPy neither bfloat16 nor a tensor's offset.
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = json.loads(stream.read(length))
    entries = {name: header[name] for name in names}
    return {
        name: Tensor(path, 8 + length + it["data_offsets"][0], it["dtype"], tuple(it["shape"]))
        for name, it in entries.items()
    }
