"""Chat logs, in OpenAI's form (`role` and `content`) or ShareGPT's (`from` and `value`)."""

import ast
import json
import re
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
ATTACHMENT = "attachment"  # the role of a part that is no text, such as an image or a file
_WRITTEN = re.compile(r"""\[\s*\{\s*["'](?:role|content|from|value)["']""")


def written_turns(text: str) -> list[Turn] | None:
    """The chat in a table's cell, as JSON or as pandas writes a list. None for any other text."""
    for parse in (json.loads, ast.literal_eval) if _WRITTEN.match(text) else ():
        with suppress(TypeError, KeyError, ValueError, SyntaxError, RecursionError):
            return _turns(parse(text))
    return None


def read_turns(path: Path, number: int, column: str, chat: object) -> list[Turn]:
    """The turns that hold any text, in a cell that is no plain value."""
    with suppress(TypeError, KeyError, ValueError):
        if isinstance(chat, list):
            return _turns(chat)
    raise fault(
        path,
        number,
        f"'{column}' holds a list or an object that is not a chat. Name another column with "
        '--column, or save one row for each text, as in [{"text": "Hi."}, {"text": "Bye."}]. '
        "A chat's turns have `role` and `content`, or `from` and `value`.",
    )


def _turns(chat: list[Any]) -> list[Turn]:
    return [turn for each in chat for turn in _parts(dict(each)) if turn.content]


def _parts(turn: dict[str, Any]) -> list[Turn]:
    name, key = (turn["role"], "content") if turn.get("role") else (turn["from"], "value")
    role = ROLES.get(fold(str(name)), "user")
    if role == "tool":
        return [Turn(role, str(turn.get(key) or ""))]
    calls_a_tool = "tool_calls" in turn or "function_call" in turn
    content = (turn.get(key) if calls_a_tool else turn[key]) or ""
    if isinstance(content, str):
        return [Turn(role, content.strip())]
    if not isinstance(content, list):
        raise TypeError(content)
    parts = [{"text": part} if isinstance(part, str) else dict(part) for part in content]
    kinds = {str(part.get("type") or "text") for part in parts if not part.get("text")}
    attached = sorted(kind for kind in kinds if "text" not in kind) if role == "user" else []
    text = "\n".join(filter(None, (part.get("text") for part in parts))).strip()
    return [Turn(ATTACHMENT, ", ".join(attached)), Turn(role, text)]
