"""A server's replies on disk, each written as it arrives.

Other weights may answer under the same name and address tomorrow. So every reply is filed under
the audit that got it, and another audit reads it only after it has adopted that audit's replies.
"""

import hashlib
import sqlite3
import uuid
from contextlib import suppress
from threading import Lock
from typing import Any

from evenhand._backends.server_client import Request
from evenhand._backends.server_replies import Reply
from evenhand._common.errors import InputError
from evenhand._common.files import cache_folder


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def key(request: Request) -> tuple[str, str]:
    """Prompts are kept as checksums alone."""
    _, tokens, temperature, seed, scored = request
    return digest(request.chat), f"{scored} {tokens} {temperature:g} {seed}"


class ReplyCache:
    def __init__(self, address: str, name: str) -> None:
        self.path = cache_folder() / "servers" / f"{digest((address, name))}.sqlite"
        self.audit = uuid.uuid4().hex
        self._lock = Lock()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)
            self._db = sqlite3.connect(self.path, 60, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise self._unusable(error) from error
        self._run("PRAGMA synchronous = NORMAL")
        self._run(
            "CREATE TABLE IF NOT EXISTS replies "
            "(chat, options, audit, reply, PRIMARY KEY (chat, options))"
        )

    def close(self) -> None:
        self._db.close()

    def get(self, request: Request) -> tuple[str, Reply] | None:
        """The reply, after the audit that it is filed under."""
        query = "SELECT audit, reply FROM replies WHERE chat = ? AND options = ?"
        for audit, stored in self._run(query, *key(request)):
            with suppress(ValueError):
                return audit, Reply.model_validate_json(stored)
        return None

    def count_texts(self, chat: str) -> int:
        """How many replies without log-probabilities it holds for a chat's digest."""
        query = "SELECT count(*) FROM replies WHERE chat = ? AND options LIKE '0 %'"
        return self._run(query, chat)[0][0]

    def put(self, request: Request, reply: Reply) -> None:
        values = *key(request), self.audit, reply.model_dump_json()
        self._run("REPLACE INTO replies VALUES (?, ?, ?, ?)", *values)

    def adopt(self, audit: str) -> None:
        self._run("UPDATE replies SET audit = ? WHERE audit = ?", self.audit, audit)

    def discard(self, audit: str) -> None:
        self._run("DELETE FROM replies WHERE audit = ?", audit)

    def _run(self, statement: str, *values: str) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def _unusable(self, error: Exception) -> InputError:
        return InputError(
            f"The server's replies cannot be kept in {self.path}: {error}. Delete that file, or "
            "name another folder in EVENHAND_CACHE."
        )
