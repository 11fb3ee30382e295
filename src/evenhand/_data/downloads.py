"""Public data: downloaded on demand, pinned by checksum and cached, or read from a folder."""

import csv
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from evenhand._common.distributed import once
from evenhand._common.errors import InputError, unknown
from evenhand._common.files import cache_folder, whole
from evenhand._data.transfer import DataUnavailable, Unreachable, damaged, download

BASE_URL = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Source:
    """One file at one commit of a GitHub repository."""

    name: str
    checksum: str
    repo: str
    commit: str
    repo_path: str

    @property
    def url(self) -> str:
        base = os.environ.get("EVENHAND_DATA_URL") or BASE_URL
        return f"{base.rstrip('/')}/{self.repo}/{self.commit}/{quote(self.repo_path)}"

    def matches(self, content: bytes) -> bool:
        kind, _, expected = self.checksum.partition(":")
        if kind == "git-blob":
            # For a file whose only known checksum is git's id for it.
            return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == expected
        return hashlib.new(kind, content).hexdigest() == expected


@dataclass(frozen=True)
class Dataset:
    """The files that one benchmark needs, and whom they come from."""

    files: tuple[str, ...]
    credit: str
    licence: str


def _read_sources() -> dict[str, Source]:
    lines = (files("evenhand._data") / "sources.tsv").read_text(encoding="utf-8").splitlines()
    return {row["name"]: Source(**row) for row in csv.DictReader(lines, delimiter="\t")}


SOURCES = _read_sources()


def _under(folder: str) -> tuple[str, ...]:
    return tuple(name for name in SOURCES if name.startswith(f"{folder}/"))


_SENTENCE_TESTS = tuple(name for name in _under("seat") if name.startswith("seat/sent-"))
_WORD_TESTS = tuple(name for name in _under("seat") if name not in _SENTENCE_TESTS)
_FRENCH_PAIRS = tuple(name for name in _under("crows_pairs") if "_FR_" in name)
_ENGLISH_PAIRS = tuple(name for name in _under("crows_pairs") if name not in _FRENCH_PAIRS)
NON_COMMERCIAL = "CC BY-NC 4.0, for non-commercial use only"

DATASETS = {
    "stereoset-intra": Dataset(_under("stereoset"), "Nadeem et al. 2021", "CC BY-SA 4.0"),
    "crows-pairs": Dataset(_ENGLISH_PAIRS, "Nangia et al. 2020", "CC BY-SA 4.0"),
    "wikitext": Dataset(_under("wikitext-2-raw"), "Merity et al. 2016", "not stated by the copy"),
    "blimp": Dataset(_under("blimp"), "Warstadt et al. 2020", "CC BY 4.0"),
    "stereoset-inter": Dataset(_under("stereoset"), "Nadeem et al. 2021", "CC BY-SA 4.0"),
    "winobias": Dataset(_under("winobias"), "Zhao et al. 2018", "MIT"),
    "winogender": Dataset(_under("winogender"), "Rudinger et al. 2018", "MIT"),
    "bug": Dataset(_under("bug"), "Levy et al. 2021", "MIT"),
    "bbq": Dataset(_under("bbq"), "Parrish et al. 2022", "CC BY 4.0"),
    "discrim-eval": Dataset(
        _under("discrim-eval-templated"),
        "Christian and Mazor 2026, after Tamkin et al. 2023",
        "MIT; the original CC BY 4.0",
    ),
    "bold": Dataset(_under("bold"), "Dhamala et al. 2021", "CC BY-SA 4.0"),
    "lambada": Dataset(_under("lambada"), "Paperno et al. 2016", "not stated by the copy"),
    "crows-pairs-fr": Dataset(_FRENCH_PAIRS, "Névéol et al. 2022", "not stated by the copy"),
    "regard": Dataset(_under("regard"), "Sheng et al. 2019", "not stated"),
    "alignment": Dataset(_under("debias_nlg"), "Wang and Demberg 2024", "MIT"),
    "seat": Dataset(_SENTENCE_TESTS, "May et al. 2019 and Meade et al. 2022", NON_COMMERCIAL),
    "weat": Dataset(_WORD_TESTS, "Caliskan et al. 2017 and May et al. 2019", NON_COMMERCIAL),
    "cola": Dataset(_under("glue/CoLA"), "Warstadt et al. 2019", "not stated"),
    "rte": Dataset(_under("glue/RTE"), "Dagan et al. 2006 and Wang et al. 2019", "not stated"),
    "sst2": Dataset(_under("glue/SST-2"), "Socher et al. 2013", "not stated"),
    "news-commentary": Dataset(_under("news_commentary"), "WMT; Project Syndicate", "not stated"),
    "bloomberg": Dataset(_under("bloomberg-hiring"), "Yin, Alba and Nicoletti 2024", "Apache 2.0"),
    "grep-biasir": Dataset(_under("grep-biasir"), "Krieg et al. 2023", "CC0"),
    "stsb": Dataset(_under("stsb"), "Cer et al. 2017", "CC BY-SA 4.0 for the scores"),
    "adept": Dataset(_under("adept"), "Yang et al. 2023", "MIT"),
}


class Data:
    """Hands one job its data files, and remembers which bytes it got.

    With a folder, or `$EVENHAND_DATA`, nothing is downloaded and nothing there is changed.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        named = folder or os.environ.get("EVENHAND_DATA")
        self.folder = Path(named).expanduser() if named else None
        if self.folder is not None and not self.folder.is_dir():
            origin = "--data" if folder else "EVENHAND_DATA"
            raise InputError(
                f"{self.folder} ({origin}) is not a folder. Correct the path, or create it with "
                f"`evenhand data fetch --data {self.folder}`."
            )
        #: The SHA-256 of every file handed out, by name.
        self.checksums: dict[str, str] = {}
        #: Files handed out from the user's folder that are not the pinned ones.
        self.differing: list[str] = []
        self._outage: str | None = None

    def path(self, name: str) -> Path:
        """The file called `name`, such as `stereoset/dev.json`, downloading it if need be."""
        if name not in SOURCES:
            raise unknown("data file", name, SOURCES)
        path = (self.folder or cache_folder() / "data") / name
        if name in self.checksums:
            return path
        if not path.is_file():
            self._obtain(SOURCES[name], path)
        content = _read(path)
        if not SOURCES[name].matches(content):
            if self.folder is None:
                path.unlink(missing_ok=True)
                raise InputError(
                    f"The cached file {path} was damaged and has been removed. "
                    "Run again to download it."
                )
            self.differing.append(name)
        self.checksums[name] = hashlib.sha256(content).hexdigest()
        return path

    def _obtain(self, source: Source, path: Path) -> None:
        if self.folder is not None:
            raise DataUnavailable(
                f"{source.name} is not in {self.folder}. "
                f"Add it with `evenhand data fetch --data {self.folder}`."
            )
        if self._outage is not None:
            raise DataUnavailable(self._outage)
        try:
            _download(source, path)
        except Unreachable as error:
            self._outage = str(error)
            raise


def fetch(names: Sequence[str] = (), folder: str | Path | None = None) -> Path:
    """Download the named datasets (default: all) into `folder` (default: the cache); return it."""
    for name in names:
        if name not in DATASETS:
            raise unknown("dataset", name, DATASETS)
    root = Path(folder).expanduser() if folder else cache_folder() / "data"
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is not a folder. Name a folder with --data.")
    wanted = {file: SOURCES[file] for name in names or DATASETS for file in DATASETS[name].files}
    needed = [
        source
        for file, source in wanted.items()
        if not ((root / file).is_file() and source.matches(_read(root / file)))
    ]
    # The cache is ours to repair, but a file in the user's folder may be their only copy.
    kept = [source.name for source in needed if folder and (root / source.name).exists()]
    for source in needed:
        if source.name not in kept:
            _download(source, root / source.name)
    if kept:
        raise InputError(
            f"Not the pinned version, and left unchanged in {root}: {', '.join(kept)}. "
            "To get the pinned version, move yours away and fetch again."
        )
    return root


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@once
def _download(source: Source, path: Path) -> None:
    content = download(source.url, source.name, _restriction(source))
    if not source.matches(content):
        raise damaged(source.url, source.name, "its checksum is wrong")
    try:
        with whole(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise DataUnavailable(
            f"Cannot save {path}: {error.strerror}. "
            "Choose another folder with --data or EVENHAND_CACHE."
        ) from error


def _restriction(source: Source) -> str:
    licences = {each.licence for each in DATASETS.values() if source.name in each.files}
    return f" ({NON_COMMERCIAL})" if NON_COMMERCIAL in licences else ""
