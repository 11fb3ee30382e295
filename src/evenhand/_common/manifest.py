"""The list of the files that evenhand wrote into a folder. Nothing else there is ever replaced."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from evenhand._common.errors import InputError

MANIFEST = ".evenhand-manifest.json"
FORMAT = 1
# Nobody edits what is in here by hand, and it is too large to hash every few seconds.
SCRATCH = "checkpoint"


class Listing(BaseModel):
    format: int = FORMAT
    # A file is listed before it is replaced, so after a crash it can have either of two checksums.
    files: dict[str, list[str]] = {}


@dataclass
class Manifest:
    """A file is ours if it is listed and still as we left it. One that was edited is the user's."""

    root: Path
    listing: Listing

    def covers(self, path: Path) -> bool:
        return path.absolute().is_relative_to(self.root.absolute())

    def owns(self, file: Path) -> bool:
        known = self.listing.files.get(self._name(file))
        linked = file.resolve() != self.root.resolve() / self._name(file)
        if not known or linked or not file.is_file():
            return False
        return self._checksum(file, file) in known

    def add(self, file: Path, content: Path) -> None:
        """List `file`, which is about to get what `content` holds."""
        known = self.listing.files.get(self._name(file), []) if file.exists() else []
        self.listing.files[self._name(file)] = [*known[-1:], self._checksum(file, content)]

    def forget(self, file: Path) -> None:
        self.listing.files.pop(self._name(file), None)

    def listed(self, folder: Path) -> list[Path]:
        files = (self.root.absolute() / name for name in self.listing.files)
        here = folder.absolute()
        return [folder / file.relative_to(here) for file in files if file.is_relative_to(here)]

    def check_replaceable(self, paths: Iterable[Path]) -> None:
        """Refuse if these files or folders hold a file of the user's. Hidden ones can stay."""
        for file in files_in(paths):
            hidden = any(part.startswith(".") for part in Path(self._name(file)).parts)
            if not hidden and not self.owns(file):
                listed = self._name(file) in self.listing.files
                whose = "was changed after evenhand wrote it" if listed else "is not evenhand's"
                raise InputError(
                    f"{file} {whose}, and it is in the way. Move it, or choose another --out."
                )

    def _name(self, file: Path) -> str:
        return file.absolute().relative_to(self.root.absolute()).as_posix()

    def _checksum(self, file: Path, content: Path) -> str:
        if SCRATCH in Path(self._name(file)).parts:
            return "any"
        with content.open("rb") as handle:
            return hashlib.file_digest(handle, "sha256").hexdigest()


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """The files at or under `paths`. A link counts as a file, and is not followed."""
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            yield from files_in(sorted(path.iterdir()))
        elif path.is_symlink() or path.exists():
            yield path
