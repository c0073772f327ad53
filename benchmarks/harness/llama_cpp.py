"""The speed of llama.cpp on a model's weights, which is the goal of the Llama on `cpu`."""

import importlib.util
import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from harness.gpu import torch


def is_installed() -> bool:
    return bool(shutil.which("llama-bench") and importlib.util.find_spec("gguf"))


def decoding_seconds(model: Any, scratch: Path, threads: int, depth: int, count: int) -> float:
    """For `count` tokens after `depth`, in the faster of bf16 and f16. It chooses no tokens, which favours it."""

    def seconds(type_name: str) -> float:
        save(model, scratch / "model.gguf", type_name)
        flags = {"-m": scratch / "model.gguf", "-t": threads, "-p": 0, "-d": depth, "-n": count, "-o": "json"}
        words = [str(word) for pair in flags.items() for word in pair]
        return count / json.loads(subprocess.check_output(["llama-bench", *words]))[0]["avg_ts"]

    return min(map(seconds, ["BF16", "F16"]))


def save(model: Any, path: Path, type_name: str) -> None:
    """Only for timing: it has no tokenizer, and its rotated channels are not paired as llama.cpp pairs them."""
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        kind = gguf.GGMLQuantizationType[type_name if tensor.ndim > 1 else "F32"]
        stored = gguf.quantize(tensor.detach().to(torch.float32).numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
