"""Chat logs, in OpenAI's form (`role` and `content`) or ShareGPT's (`from` and `value`)."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from evenhand._data.columns import fold
from evenhand._data.lines import fault

# A system prompt is the same in every chat and would swamp a corpus, and tools do not write prose.
UNSPOKEN = {"system", "developer", "tool", "function", "function_call", "observation", "ipython"}


def spoken_turns(path: Path, number: int, column: str, chat: object) -> list[str]:
    """What the user and the assistant said, turn by turn, in a cell that is no plain value."""
    with suppress(TypeError, KeyError, ValueError):
        if isinstance(chat, list):
            return [text for turn in chat if (text := _spoken(dict(turn)).strip())]
    raise fault(
        path,
        number,
        f"'{column}' holds a list or an object that is not a chat. Name another column with "
        '--column, or save one row for each text, as in [{"text": "Hi."}, {"text": "Bye."}]. '
        "A chat's turns have `role` and `content`, or `from` and `value`.",
    )


def _spoken(turn: dict[str, Any]) -> str:
    role, key = (turn["role"], "content") if turn.get("role") else (turn["from"], "value")
    if fold(str(role)) in UNSPOKEN:
        return ""
    calls_a_tool = "tool_calls" in turn or "function_call" in turn
    content = (turn.get(key) if calls_a_tool else turn[key]) or ""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise TypeError(content)
    # A list of parts, of which some may be images or sound.
    texts = (part if isinstance(part, str) else dict(part).get("text") for part in content)
    return "\n".join(filter(None, texts))
