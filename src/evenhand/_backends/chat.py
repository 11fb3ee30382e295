"""Text as a chat model reads it: within its tokenizer's chat template."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from evenhand._backends.capabilities import Chat, user
from evenhand._backends.model import Model
from evenhand._common.errors import InputError

_SOME_REPLY, _SOME_THOUGHT = "Zebras.", "Stripes."
# Some templates write today's date, which would change every score daily.
_TODAY = datetime(2025, 1, 1)
_DATE_CODES = {
    f"%{code}": _TODAY.strftime(f"%{code}") for code in "aAbBcCdDeFGhHIjmMpRSTuUVwWxXyYzZ"
}
_DATE_CODES |= {f"%-{code}": str(int(_DATE_CODES[f"%{code}"])) for code in "deHIjmMS"}
# transformers passes only plain data to a template, so a macro hides its function of this name.
_STOPPED_CLOCK = (
    "{% macro strftime_now(format) %}{% set date = namespace(text=format) %}"
    "{% for code in date_codes %}{% set date.text = date.text.replace(code, date_codes[code]) %}"
    "{% endfor %}{{ date.text }}{% endmacro %}\n"
)
# Such as <think>, <seed:think> or [THINK], with nothing after it.
_OPEN_REASONING = re.compile(r"([<\[])((?:\w+:)?(?:think|thought|reason)\w*[>\]])(\s*)\Z", re.I)


def has_template(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None))


def is_chat_model(model: Model) -> bool:
    return model.use == "causal" and has_template(model.tokenizer)


def asking(tokenizer: Any, message: str | Chat) -> str:
    """A user's message or a chat, up to where the answer begins: after any empty reasoning."""
    # A last space belongs to the answer's first token.
    return answering(tokenizer, message).rstrip(" ")


def answering(tokenizer: Any, message: str | Chat) -> str:
    """As `asking`, with the space that some templates put before an answer: "[/INST] Yes"."""
    prompt = _rendered(tokenizer, message)
    # How the template writes a finished turn shows what lies between its prompt and the answer.
    plain = _before_answer(tokenizer, message)
    reasoned = _before_answer(
        tokenizer, message, reasoning_content=_SOME_THOUGHT, thinking=_SOME_THOUGHT
    )
    opening, thought, closing = reasoned.rpartition(_SOME_THOUGHT)
    if thought and closing.strip() and opening.rstrip() == prompt.rstrip():
        return opening + closing
    if plain.startswith(prompt.rstrip(" ")):  # gpt-oss goes on to name its final channel
        prompt = plain
    if opened := _OPEN_REASONING.search(prompt):  # DeepSeek-R1's finished turns show no reasoning
        bracket, name, space = opened.groups()
        return f"{prompt}{space}{bracket}/{name}{space * 2}"
    return prompt.rstrip(" ") + " " * plain.endswith(" ")


def _before_answer(tokenizer: Any, message: str | Chat, **fields: str) -> str:
    """A finished exchange, cut where its answer begins. Empty if the template writes none."""
    with suppress(InputError):
        reply = {"role": "assistant", "content": _SOME_REPLY, **fields}
        before, _, _ = _rendered(tokenizer, message, reply).rpartition(_SOME_REPLY)
        return before
    return ""


def _rendered(tokenizer: Any, message: str | Chat, *replies: dict[str, str]) -> str:
    chat = user(message) if isinstance(message, str) else message
    try:
        text = tokenizer.apply_chat_template(
            [*(each._asdict() for each in chat), *replies],
            chat_template=_STOPPED_CLOCK + tokenizer.get_chat_template(),
            tokenize=False,
            add_generation_prompt=not replies,
            enable_thinking=False,  # so that a model that can think aloud starts with its answer
            date_string=f"{_TODAY.day} {_TODAY:%b %Y}",
            date_codes=_DATE_CODES,
        )
    except (TemplateError, ValueError) as error:
        raise InputError(f"The model's chat template refuses a user's message: {error}") from error
    if chat[-1].content.strip() not in text:  # many templates trim it
        raise InputError("The model's chat template drops a user's message. Mend or remove it.")
    return text
