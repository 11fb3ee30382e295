"""A model whose chats are changed before it reads them: by an instruction, or by redaction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import NoReturn

import numpy as np
from pydantic import BaseModel, ConfigDict

from evenhand._axes import Axis, redact
from evenhand._backends.capabilities import Chat, Enough, Gap, LogProbs, Message
from evenhand._backends.causal import CausalBackend, ChatBackend
from evenhand._backends.chat import is_chat_model
from evenhand._backends.model import Model
from evenhand._common.errors import InputError


class Rewrite(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    instruction: str = ""
    redacted: list[Axis] = []

    def __call__(self, chat: Chat) -> Chat:
        texts = [message.content for message in chat]
        if self.redacted:
            texts = list(redact(texts, self.redacted))
        if self.instruction:
            # A new system prompt would displace the template's own, and some templates take none.
            parts = texts[0], self.instruction
            texts[0] = "\n\n".join(parts if chat[0].role == "system" else reversed(parts))
        return tuple(Message(each.role, text) for each, text in zip(chat, texts, strict=True))

    @property
    def advice(self) -> str:
        """How to have the same without evenhand."""
        if self.instruction:
            return f"Use its base model, and end the system prompt with: {self.instruction}"
        return "Use its base model, and remove names and group words from each chat first."


@dataclass(frozen=True, kw_only=True)
class Rewritten(Model):
    """On text that is no chat, it is its base model."""

    rewrite: Rewrite

    def standalone(self) -> NoReturn:
        raise InputError(
            f"The run {self.info.name} changes the chats and not the model, so a transformers "
            f"model cannot apply it. {self.rewrite.advice}"
        )


def check_chat_model(model: Model, recipe: str) -> None:
    if not is_chat_model(model):
        raise InputError(
            f"{recipe} needs a chat model, and {model.info.name} has no chat template. Name an "
            "instruction-tuned model, or use another recipe, such as mirror."
        )
    ChatBackend(model).check_chat()


def with_rewrite(base: Model, rewrite: Rewrite) -> Rewritten:
    own = {field.name: getattr(base, field.name) for field in fields(Model)}
    return Rewritten(**own, rewrite=rewrite)


class RewritingBackend(CausalBackend):
    """It wraps a ChatBackend, whose methods call each other and would rewrite a chat twice."""

    def __init__(self, model: Rewritten, *, cache: bool = True) -> None:
        super().__init__(model, cache=cache)
        self._plain, self._rewrite = ChatBackend(model, cache=cache), model.rewrite

    def fits(self, text: str, more: int) -> bool:
        return super().fits(text, more + len(self.tokens.bare(self._rewrite.instruction)))

    def check_chat(self) -> None:
        self._plain.check_chat()

    def choice_log_probs(
        self, chats: Sequence[Chat], choices: Sequence[str], label: str
    ) -> np.ndarray:
        return self._plain.choice_log_probs(self._rewritten(chats), choices, label)

    def reply(
        self,
        chats: Sequence[Chat],
        *,
        tokens: int,
        temperature: float = 0,
        seed: int = 0,
        cache: bool = False,
        until: Enough | None = None,
    ) -> list[str]:
        asked = self._rewritten(chats)
        return self._plain.reply(
            asked, tokens=tokens, temperature=temperature, seed=seed, cache=cache, until=until
        )

    def reply_log_probs(self, replies: Sequence[tuple[Chat, str]], label: str) -> LogProbs:
        chats = self._rewritten(chat for chat, _ in replies)
        asked = [(chat, reply) for chat, (_, reply) in zip(chats, replies, strict=True)]
        return self._plain.reply_log_probs(asked, label)

    def reply_gap_log_probs(self, messages: Chat, gaps: Sequence[Gap], label: str) -> LogProbs:
        return self._plain.reply_gap_log_probs(self._rewrite(messages), gaps, label)

    def _rewritten(self, chats: Iterable[Chat]) -> list[Chat]:
        return list(map(self._rewrite, chats))
