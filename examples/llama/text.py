"""Turns text and conversations into tokens, and tokens back into text."""

import json
import time
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from checkpoint import BadInput, Checkpoint, read_json
from tokenizers import Tokenizer

# Some tokenizers spell a word differently at the start of a text, so a continuation is decoded after so many tokens.
LEAD = 8


class Text:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.folder, self.stop_tokens = checkpoint.folder, checkpoint.stop_tokens()
        self.vocabulary = checkpoint.shape.vocabulary
        path = self.folder / "tokenizer.json"
        definition = json.dumps(read_json(path) | {"truncation": None, "padding": None})
        try:
            tokenizer: Any = Tokenizer.from_str(definition)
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
        """The conversation so far, up to where the assistant speaks."""
        import jinja2.sandbox

        config, own_file = self.folder / "tokenizer_config.json", self.folder / "chat_template.jinja"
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
        try:
            text = sandbox.from_string(template).render(messages=messages, add_generation_prompt=True, **names)
        except jinja2.TemplateError as error:
            raise BadInput(f"the chat template fails: {error}") from error
        return self.encode(text, add_special_tokens=False)

    def decode(self, tokens: Iterable[int], after: list[int]) -> Iterator[str]:
        """The text in pieces. A character may span several tokens, and waits until it is whole."""
        seen = after[-LEAD:]
        text = self.tokenizer.decode(seen, skip_special_tokens=True)
        shown = len(text)
        for token in tokens:
            seen.append(token)
            text = self.tokenizer.decode(seen, skip_special_tokens=True)
            whole = text.rstrip("\N{REPLACEMENT CHARACTER}")
            yield whole[shown:]
            shown = max(shown, len(whole))
        yield text[shown:]


def refuse(message: str) -> NoReturn:
    raise BadInput(f"the chat template refuses the conversation: {message}")
