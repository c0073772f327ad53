"""Keeps a checkpoint's weights and its cache on a device, and runs steps of llama.het on them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import compiler
import numpy as np
from checkpoint import Checkpoint, layer_name
from formats import FORMATS, stack

# The drivers on which products of 16-bit floats can use matrix units.
MATRIX_UNITS = ("cuda", "vulkan")
# A prompt goes through in parts, whose temporaries take at most this share of the weights' memory.
PART_SHARE = 0.05
PART_TOKENS = range(16, 513)


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0


class Model:
    def __init__(
        self, checkpoint: Checkpoint, device: str, context: int, weights: str | None = None, precise: bool = False
    ) -> None:
        shape = self.shape = checkpoint.shape
        weights = weights or checkpoint.tensors[layer_name(0, "mlp.up_proj")].type_name.lower()
        device = compiler.resolve(device)
        rounds = not precise and weights in ("bf16", "f16") and device.startswith(MATRIX_UNITS)
        self.activations = weights if rounds else "f32"
        self.program = compiler.load(device, weights, self.activations)
        self.plan = self.program.Plan(device)
        self.context, self.weight_bytes = context, 0
        # The tokens whose keys and values the cache holds.
        self.cached: list[int] = []
        self.arguments = self.upload(checkpoint, weights)
        cache = (shape.layers, shape.groups, context, shape.head_size)
        self.arguments |= {name: self.plan.zeros(cache, self.dtype(self.activations)) for name in ("keys", "values")}
        self.cache_bytes = 2 * math.prod(cache) * np.dtype(FORMATS[self.activations]).itemsize
        self.arguments["logits"] = self.plan.zeros((shape.vocabulary,), np.float32)
        self.arguments["config"] = self.plan.upload(checkpoint.constants, self.program.Config)

    def dtype(self, name: str) -> Any:
        return self.program.bfloat16 if name == "bf16" else FORMATS[name]

    def upload(self, checkpoint: Checkpoint, weights: str) -> dict[str, Any]:
        """The largest arrays go first, so that no copy on its way adds much to the peak."""
        shape, read = self.shape, checkpoint.read
        layers, width, hidden, size = shape.layers, shape.width, shape.hidden, shape.head_size

        def resident(matrices: Iterable[np.ndarray], *sizes: int, name: str = weights) -> Any:
            stacked = stack(matrices, sizes, name)
            self.weight_bytes += stacked.nbytes
            return self.plan.upload(stacked.view(self.dtype(name)))

        def each_layer(*parts: str) -> Iterator[np.ndarray]:
            return (np.atleast_2d(read(layer_name(layer, part))) for layer in range(layers) for part in parts)

        def by_groups() -> Iterator[np.ndarray]:
            for layer in range(layers):
                parts = [np.split(read(layer_name(layer, f"self_attn.{it}_proj")), shape.groups) for it in "qkv"]
                yield from (part[group] for group in range(shape.groups) for part in parts)

        embedding = resident([read("model.embed_tokens.weight")], shape.vocabulary, width)
        return {
            "embedding": embedding,
            "head": embedding if checkpoint.is_tied else resident([read("lm_head.weight")], shape.vocabulary, width),
            "gate": resident(each_layer("mlp.gate_proj"), layers, hidden, width),
            "up": resident(each_layer("mlp.up_proj"), layers, hidden, width),
            "down": resident(each_layer("mlp.down_proj"), layers, width, hidden),
            "qkv": resident(by_groups(), layers, (shape.heads + 2 * shape.groups) * size, width),
            "out": resident(each_layer("self_attn.o_proj"), layers, width, shape.heads * size),
            "norms": resident(each_layer("input_layernorm", "post_attention_layernorm"), layers, 2, width, name="f32"),
            "final_norm": resident([read("model.norm.weight")[None]], width, name="f32"),
        }

    def generate(self, prompt: list[int], sampling: Sampling) -> Iterator[int]:
        """The tokens that follow the prompt, until the context is full. What the cache has of it is not run again."""
        same = 0
        while same < min(len(prompt) - 1, len(self.cached)) and prompt[same] == self.cached[same]:
            same += 1
        del self.cached[same:]
        length = self.part_length(len(prompt))
        for first in range(same, len(prompt), length):
            token = self.step(prompt[first : first + length], sampling)
        yield token
        while len(self.cached) < self.context:
            token = self.step([token], sampling)
            yield token

    def step(self, tokens: list[int], sampling: Sampling) -> int:
        """Appends the tokens, and chooses the next."""
        new, start = np.array(tokens, np.int32), len(self.cached)
        chosen = self.plan.call(self.program.step, new, start, **vars(sampling), **self.arguments)
        self.cached += tokens
        return int(chosen)

    def logits(self) -> np.ndarray:
        """Those from which the last step chose. They stay on the device unless this asks for them."""
        return self.arguments["logits"].read()

    def part_length(self, seen: int) -> int:
        token_bytes = max(8 * self.shape.heads * seen, 12 * self.shape.hidden) + 24 * self.shape.width
        return min(max(math.floor(PART_SHARE * self.weight_bytes / token_bytes), PART_TOKENS[0]), PART_TOKENS[-1])
