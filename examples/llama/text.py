"""Turns text and conversations into tokens, and tokens back into text."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NoReturn

from checkpoint import BadInput, Checkpoint, read_json
from tokenizers import Tokenizer

# A noncharacter. No token spans the place where it stands in a conversation.
BREAK = "\ufdd0"


class Text:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.folder, self.stop_tokens = checkpoint.folder, checkpoint.stop_tokens()
        self.vocabulary = checkpoint.shape.vocabulary
        path = self.folder / "tokenizer.json"
        definition: dict[str, Any] = read_json(path) | {"truncation": None, "padding": None}
        try:
            specials = [re.escape(it["content"]) for it in definition.get("added_tokens", []) if it["special"]]
            self.special = re.compile("|".join(specials) or "(?!)")
            tokenizer: Any = Tokenizer.from_str(json.dumps(definition))
            # From version 1 of the library on, only a compiled tokenizer encodes.
            self.tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        except Exception as error:  # The library raises nothing narrower.
            raise BadInput(f"{path} is damaged: {error}") from error

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        try:
            text.encode()
        except UnicodeError as error:
            raise BadInput("the prompt is not valid UTF-8") from error
        tokens = list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)
        if max(tokens, default=0) >= self.vocabulary:
            raise BadInput(f"the tokenizer gives the token {max(tokens)}, beyond the model's {self.vocabulary}")
        return tokens

    def encode_chat(self, messages: list[dict[str, str]]) -> list[int]:
        """The conversation so far, up to where the assistant speaks. A message that spells a special token stays text."""
        inert = [
            it | {"content": self.special.sub(lambda found: found[0][0] + BREAK + found[0][1:], it["content"])}
            for it in messages
        ]
        try:
            text = self.render(inert)
        except BadInput:
            raise
        except Exception as error:  # A template is a program, and may raise anything.
            raise BadInput(f"the chat template fails: {error}") from error
        return [token for part in text.split(BREAK) for token in self.encode(part, add_special_tokens=False)]

    def render(self, messages: list[dict[str, str]]) -> str:
        import jinja2.sandbox

        config, own_file = (self.folder / "tokenizer_config.json", self.folder / "chat_template.jinja")
        settings = read_json(config) if config.exists() else {}
        template = own_file.read_text("utf-8-sig") if own_file.exists() else settings.get("chat_template")
        if isinstance(template, list):
            template = {it["name"]: it["template"] for it in template}.get("default")
        if not template:
            raise BadInput(f"{self.folder} has no chat template: use --raw")
        named = {name: it for name, it in settings.items() if name.endswith("_token")}
        names = {name: it["content"] if isinstance(it, dict) else it for name, it in named.items()}
        names |= {"raise_exception": refuse, "strftime_now": time.strftime}
        # The template comes with the model, so it runs in a sandbox.
        sandbox = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        return sandbox.from_string(template).render(messages=messages, add_generation_prompt=True, **names)

    def decode(self, tokens: Iterable[int], after: list[int]) -> Iterator[str]:
        """The text in pieces. A character may span several tokens, and waits until it is whole."""
        spell = partial(self.tokenizer.decode, skip_special_tokens=True)
        # Some tokenizers spell a word differently at the start of a text, so each piece is decoded after the last.
        new: list[int] = []
        last = after
        for token in tokens:
            new.append(token)
            piece = spell(last + new)[len(spell(last)) :]
            if piece and not piece.endswith("\N{REPLACEMENT CHARACTER}"):
                yield piece
                last, new = new, []
        yield spell(last + new)[len(spell(last)) :]


def refuse(message: str) -> NoReturn:
    raise BadInput(f"the chat template refuses the conversation: {message}")
