"""Text as a chat model reads it: within its tokenizer's chat template."""

from typing import Any

from jinja2 import TemplateError

from evenhand._errors import InputError
from evenhand._models.model import Model


def has_template(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None))


def is_chat_model(model: Model) -> bool:
    return model.use == "causal" and has_template(model.tokenizer)


def asking(tokenizer: Any, message: str) -> str:
    """A user's message, up to where the reply begins. It holds every special token it needs."""
    try:
        text = tokenizer.apply_chat_template(
            [{"role": "user", "content": message}],
            tokenize=False,
            add_generation_prompt=True,
            enable_thinking=False,  # so that a model that can think aloud starts with its answer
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
