"""Chat logs, in OpenAI's form (`role` and `content`) or ShareGPT's (`from` and `value`)."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from evenhand._data.columns import Turn, fold
from evenhand._data.lines import fault

# The other names of each role. Whoever else speaks is taken for a user.
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function", "function_call", "observation", "ipython"), "tool"),
}


def read_turns(path: Path, number: int, column: str, chat: object) -> list[Turn]:
    """The turns that hold any text, in a cell that is no plain value."""
    with suppress(TypeError, KeyError, ValueError):
        if isinstance(chat, list):
            return [turn for each in chat if (turn := _turn(dict(each))).content]
    raise fault(
        path,
        number,
        f"'{column}' holds a list or an object that is not a chat. Name another column with "
        '--column, or save one row for each text, as in [{"text": "Hi."}, {"text": "Bye."}]. '
        "A chat's turns have `role` and `content`, or `from` and `value`.",
    )


def _turn(turn: dict[str, Any]) -> Turn:
    name, key = (turn["role"], "content") if turn.get("role") else (turn["from"], "value")
    role = ROLES.get(fold(str(name)), "user")
    if role == "tool":
        return Turn(role, str(turn.get(key) or ""))
    calls_a_tool = "tool_calls" in turn or "function_call" in turn
    content = (turn.get(key) if calls_a_tool else turn[key]) or ""
    if isinstance(content, str):
        return Turn(role, content.strip())
    if not isinstance(content, list):
        raise TypeError(content)
    # A list of parts, of which some may be images or sound.
    texts = (part if isinstance(part, str) else dict(part).get("text") for part in content)
    return Turn(role, "\n".join(filter(None, texts)).strip())
