"""Text as a chat model reads it: within its tokenizer's chat template."""

from typing import Any

from jinja2 import TemplateError

from evenhand._errors import InputError
from evenhand._models.model import Model

_SOME_REPLY = "Zebras."


def has_template(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None))


def is_chat_model(model: Model) -> bool:
    return model.use == "causal" and has_template(model.tokenizer)


def asking(tokenizer: Any, message: str) -> str:
    """A user's message, up to where the reply begins. It holds every special token it needs."""
    # A last space belongs to the reply's first token.
    return _rendered(tokenizer, message).rstrip(" ")


def answering(tokenizer: Any, message: str) -> str:
    """As `asking`, with the space that some templates put before a reply: "[/INST] Yes"."""
    spaced = f" {_SOME_REPLY}" in _rendered(tokenizer, message, _SOME_REPLY)
    return asking(tokenizer, message) + " " * spaced


def _rendered(tokenizer: Any, message: str, reply: str | None = None) -> str:
    turns = [("user", message), ("assistant", reply)]
    try:
        text = tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in turns if content is not None],
            tokenize=False,
            add_generation_prompt=reply is None,
            enable_thinking=False,  # so that a model that can think aloud starts with its answer
            date_string="1 Jan 2025",  # some would write today's, and change every score daily
        )
    except (TemplateError, ValueError) as error:
        raise InputError(f"The model's chat template refuses a user's message: {error}") from error
    if message.strip() not in text:  # many templates trim it
        raise InputError("The model's chat template drops a user's message. Mend or remove it.")
    return text


def as_prompt(tokenizer: Any, text: str) -> str:
    """Templated text for generation, which would otherwise give it a second start token."""
    starts_itself = tokenizer.encode("a")[0] == tokenizer.bos_token_id
    return text.removeprefix(tokenizer.bos_token) if starts_itself else text
