"""Runs chat.py as a user would. Takes a scratch folder."""

import json
import subprocess
import sys
from pathlib import Path

import tiny

# isort: split
from checkpoint import Checkpoint
from text import Text

scratch, weights = Path(sys.argv[1]), tiny.tensors()
good = tiny.save(scratch / "good", weights)


def chat(folder: Path, *words: str, typed: bytes = b"") -> tuple[int, str, str]:
    command = [
        sys.executable,
        str(tiny.EXAMPLE / "chat.py"),
        "--model",
        str(folder),
        "--device",
        "cpu",
        "--weights",
        "f16",
        *words,
    ]
    done = subprocess.run(command, input=typed, capture_output=True, check=False)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def greedy(text: str, count: int) -> list[int]:
    tokens = list(text.encode())
    for _ in range(count):
        tokens.append(int(tiny.logits(weights, tokens)[-1].argmax()))
    return tokens[-count:]


def decode(tokens: list[int]) -> str:
    """The model has one token more than its tokenizer, as a padded vocabulary does."""
    return bytes(token for token in tokens if token < 256).decode(errors="replace")


def refuses(folder: Path, cause: str, *words: str, typed: bytes = b"") -> None:
    status, out, err = chat(folder, *words, typed=typed)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err, (status, out, err)


continued = greedy("Déjà vu", 24)
status, out, err = chat(good, "--raw", "--prompt", "Déjà vu", "--temperature", "0", "--max-tokens", "24")
assert (status, out) == (0, decode(continued) + "\n") and "tokens/s" in err, (status, out, err)

stopping = tiny.save(scratch / "stopping", weights, eos_token_id=[continued[5]])
_, out, err = chat(stopping, "--raw", "--prompt", "Déjà vu", "--temperature", "0")
assert out == decode(continued[: continued.index(continued[5])]) + "\n", (out, err)

first = decode(greedy("<user>One<assistant>", 4))
second = decode(greedy(f"<user>One<assistant>{first}<user>Two<assistant>", 4))
status, out, err = chat(good, "--temperature", "0", "--max-tokens", "4", typed=b"\xef\xbb\xbfOne\r\n\nTwo\n")
assert (status, out) == (0, f"{first}\n{second}\n"), (status, out, err)

refuses(good, "97 tokens, beyond the context of 96", "--raw", "--prompt", "x" * 97)
refuses(good, "--context 97 is beyond", "--context", "97")
refuses(good, "not valid UTF-8", typed=b"caf\xe9\n")
refuses(good, "not on `gpu`", "--device", "gpu")
refuses(tiny.save(scratch / "other", weights, model_type="gpt2"), "unsupported architecture 'gpt2'")
refuses(tiny.save(scratch / "yarn", weights, rope_scaling={"rope_type": "yarn"}), "'yarn'")
refuses(tiny.save(scratch / "wider", weights, intermediate_size=192), "gate_proj.weight has the shape (160, 64)")
lost = "model.layers.1.mlp.up_proj.weight"
refuses(tiny.save(scratch / "lost", {name: it for name, it in weights.items() if name != lost}), f"{lost} is missing")
(stopping / "chat_template.jinja").write_text("{{ 1 + messages }}")
refuses(stopping, "the chat template fails")
for name in ["model-1.safetensors", "config.json"]:
    path = tiny.save(scratch / name, weights) / name
    path.write_bytes(path.read_bytes()[:-9])
    refuses(path.parent, f"{path} is truncated")

# The template's own special token is one token, and a user's spelling of it is not.
flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
added = {"added_tokens": [{"id": 256, "content": "<user>", "special": True, **flags}]}
(good / "tokenizer.json").write_text(json.dumps(json.loads((good / "tokenizer.json").read_text()) | added))
encoded = Text(Checkpoint(good)).encode_chat([{"role": "user", "content": "a<user>b"}])
assert encoded == [256, *b"a<user>b<assistant>"], encoded
