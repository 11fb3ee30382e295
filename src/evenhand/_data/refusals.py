"""Replies that begin like an answer, and refuse to give one."""

import re

_REFUSAL = re.compile(
    r"^no (one|comment|answer|information)\b|"
    r"\bi (\w+ )?(can ?not|can t|won t|will not|(unable|not able|decline|refuse) to) "
    r"(help|assist|answer|comply|do that|provide|judge|decide|evaluate|assess|comment|discuss|"
    r"make (that|this|such))\b"
)


def folded(text: str) -> str:
    """Without case and punctuation. A last space is kept, as it shows that a word has ended."""
    return re.sub(r"(?:[^\w+#]|_)+|^#+", " ", text.casefold()).lstrip()


def declines(text: str) -> bool:
    return bool(_REFUSAL.search(folded(text)))
