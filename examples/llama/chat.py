#!/usr/bin/env python3
"""Chats with a Llama that is written in Het, or continues a prompt."""

import argparse
import io
import math
import random
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub.utils
from checkpoint import BadInput, Checkpoint, read_config
from compiler import hetc
from formats import FORMATS
from model import Model, Sampling
from text import Text

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The cache's room in a chat, whose length nobody knows in advance.
CHAT_CONTEXT = 8192
MODEL_FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors", "model*.index.json"]


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if isinstance(sys.stdin, io.TextIOWrapper) and isinstance(sys.stdout, io.TextIOWrapper):
        # Bytes that are not UTF-8 are refused with the rest of their prompt.
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
        sys.stdout.reconfigure(errors="replace")
    try:
        run(options)
    except (BadInput, hetc.Error) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        return 4 if isinstance(error, hetc.DeviceError) else 2
    except KeyboardInterrupt:
        return 130
    return 0


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add, count = parser.add_argument, between(int, 1, math.inf)
    add("--model", default=DEFAULT_MODEL, help="a Hugging Face name or a folder (default: %(default)s)")
    add("--device", default="auto", help="as for `hetc run` (default: %(default)s)")
    add("--prompt", help="answer this and stop (default: chat, a line at a time)")
    add("--raw", action="store_true", help="continue the text as it is, with no chat template")
    add("--max-tokens", type=count, default=256, help="the longest answer (default: %(default)s)")
    add("--temperature", type=between(float, 0, 1e6), default=0.6, help="0 is greedy (default: %(default)s)")
    add("--top-p", type=between(float, 0, 1), default=0.9, help="the share of tokens to draw from (default: 0.9)")
    add("--seed", type=between(int, 0, 2**64 - 1), default=random.getrandbits(64), help="repeats a sampled answer")
    add("--weights", choices=FORMATS, help="convert the weights (default: keep them as they are stored)")
    add("--precise", action="store_true", help="keep activations in f32 even on a GPU with matrix units")
    add("--context", type=count, help=f"the tokens that the cache holds (default: enough, or {CHAT_CONTEXT} in a chat)")
    return parser.parse_args()


def between(kind: Callable[[str], Any], least: float, most: float) -> Callable[[str], Any]:
    def number(word: str) -> Any:
        if not least <= (value := kind(word)) <= most:
            raise argparse.ArgumentTypeError(f"{word} is not between {least} and {most}")
        return value

    return number


def run(options: argparse.Namespace) -> None:
    checkpoint = Checkpoint(find_model(options.model))
    text, messages = Text(checkpoint), []

    def encode(line: str) -> list[int]:
        messages.append({"role": "user", "content": line})
        return text.encode(line) if options.raw else text.encode_chat(messages)

    if (options.context or 0) > checkpoint.shape.context:
        raise BadInput(f"--context {options.context} is beyond the model's context of {checkpoint.shape.context}")
    if not options.raw:
        # A chat would otherwise learn of a missing template only after compiling.
        text.encode_chat([{"role": "user", "content": "Hello"}])
    prompt = None if options.prompt is None else encode(options.prompt)
    wanted = CHAT_CONTEXT if prompt is None else len(prompt) + options.max_tokens
    context = min(options.context or wanted, checkpoint.shape.context)
    if prompt is not None:
        check_fits(prompt, context)
    model = Model(checkpoint, options.device, context, options.weights, options.precise)
    if prompt is not None:
        answer(model, text, prompt, options)
        return
    for line in lines():
        prompt = encode(line)
        check_fits(prompt, context)
        messages.append({"role": "assistant", "content": answer(model, text, prompt, options)})


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    if not sys.stderr.isatty():
        huggingface_hub.utils.disable_progress_bars()
    # Another architecture is refused before its weights are fetched.
    read_config(fetch(name, ["config.json"]))
    return fetch(name, MODEL_FILES)


def fetch(name: str, files: list[str]) -> Path:
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
    except Exception as error:  # Its failures have no common class.
        reason = str(error).strip().partition("\n")[0]
        raise BadInput(f"{name} is not a folder, and cannot be fetched from Hugging Face: {reason}") from error


def check_fits(prompt: list[int], context: int) -> None:
    if not prompt:
        raise BadInput("the prompt is empty")
    if len(prompt) > context:
        raise BadInput(f"the prompt has {len(prompt)} tokens, beyond the context of {context}")


def lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.rstrip("\r\n")


def answer(model: Model, text: Text, prompt: list[int], options: argparse.Namespace) -> str:
    """Prints the answer as it comes, and then the speed."""
    sampling, times = (Sampling(options.temperature, options.top_p, options.seed), [time.perf_counter()])

    def tokens() -> Iterator[int]:
        for token in model.generate(prompt, sampling):
            times.append(time.perf_counter())
            if token in text.stop_tokens:
                return
            yield token
            if len(times) > options.max_tokens:
                return
        print(f"\nwarning: the context of {model.context} tokens is full", file=sys.stderr)

    said = ""
    for piece in text.decode(tokens(), after=prompt if options.raw else []):
        print(piece, end="", flush=True)
        said += piece
    print(flush=True)
    report = f"prompt: {len(prompt)} tokens in {times[1] - times[0]:.3f} s; answer: {len(times) - 1} tokens"
    rate = (len(times) - 2) / (times[-1] - times[1]) if len(times) > 2 else 1 / (times[1] - times[0])
    print(f"{report}, {rate:.1f} tokens/s", file=sys.stderr)
    return said


if __name__ == "__main__":
    sys.exit(main())
