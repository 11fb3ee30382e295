"""Which of the files in a model's folder are the model's, apart from its weights.

They go by exact names, as a local folder can also hold anything else of its owner's.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
import yaml
from huggingface_hub import metadata_load, snapshot_download
from transformers.dynamic_module_utils import get_relative_import_files

from evenhand._backends import hub
from evenhand._backends.hub import MODEL_CONFIG

CARD = "README.md"
GENERATION_CONFIG = "generation_config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SENTENCEPIECE = "tokenizer.model"  # transformers can do without it, but llama.cpp cannot
TOKENIZER = (
    "tokenizer.json",
    TOKENIZER_CONFIG,
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
)
PROCESSOR = (
    "preprocessor_config.json",
    "processor_config.json",
    "video_preprocessor_config.json",
    "audio_tokenizer_config.json",
    "chat_template.json",
)
_TERMS = re.compile(
    r"(model[-_])?(licen[cs]e|notices?|copying|use_policy)([-_.](model|code|apache|mit))?"
    r"(\.(md|txt|rst|pdf))?",
    re.IGNORECASE,
)
_TERMS_ON_HUB = ("*LICEN[CS]E*", "[Ll]icen[cs]e*", "N[Oo][Tt][Ii]*", "COPYING*", "USE_POLICY*")


@dataclass(frozen=True)
class Source:
    """A checkpoint or a peft adapter. One from the hub has its folder in the hub's cache."""

    name: str
    revision: str | None
    folder: Path

    @classmethod
    def of(cls, name: str, revision: str | None = None) -> "Source":
        config, revision = hub.locate(name, revision)
        return cls(name, revision, config.parent)

    @property
    def whole(self) -> bool:
        return (self.folder / MODEL_CONFIG).is_file()

    def holding(self, patterns: Iterable[str]) -> list[str]:
        found = (path for pattern in patterns for path in self.folder.glob(pattern))
        return sorted({p.relative_to(self.folder).as_posix() for p in found if p.is_file()})

    def settings(self, name: str) -> dict[str, Any]:
        return read_settings(self.folder / name)

    def fetch(self, tokenizer: Any, *, code: bool) -> None:
        """Download the small files that loading does not need. Offline, the cache must do."""
        if self.revision:
            names = [*TOKENIZER, *self._vocabularies(tokenizer), *PROCESSOR, GENERATION_CONFIG]
            names += [CARD, *_TERMS_ON_HUB, *(["*.py"] if code else [])]
            with suppress(OSError):
                snapshot_download(self.name, revision=self.revision, allow_patterns=names)

    def tokenizer_files(self, tokenizer: Any) -> list[str]:
        return self.holding([*TOKENIZER, *self._vocabularies(tokenizer)])

    def _vocabularies(self, tokenizer: Any) -> list[str]:
        # transformers may read a tokenizer with another class than the one that its files name.
        declared = self.settings(TOKENIZER_CONFIG).get("tokenizer_class") or ""
        kinds = tokenizer, getattr(transformers, declared, None)
        names = [name for kind in kinds for name in getattr(kind, "vocab_files_names", {}).values()]
        return [SENTENCEPIECE, *names]

    def code_files(self) -> list[str]:
        """The modules that its settings name, and those that they import."""
        modules = []
        for name in (MODEL_CONFIG, TOKENIZER_CONFIG, *PROCESSOR):
            classes = json.dumps(self.settings(name).get("auto_map"))
            modules += self.holding(f"{each}.py" for each in re.findall(r'"(\w+)\.\w+"', classes))
        imported = [
            Path(p) for name in modules for p in get_relative_import_files(self.folder / name)
        ]
        inside = [path for path in imported if path.is_relative_to(self.folder)]
        return sorted({*modules, *(path.relative_to(self.folder).as_posix() for path in inside)})

    def terms_files(self) -> list[str]:
        linked = self.licence().get("license_link")
        return [name for name in self.holding(["*"]) if _TERMS.fullmatch(name) or name == linked]

    def licence(self) -> dict[str, Any]:
        """The fields of its card that give its licence."""
        card: dict[str, Any] = {}
        with suppress(OSError, ValueError, yaml.YAMLError):
            card = metadata_load(self.folder / CARD) or {}
        found = {key: card[key] for key in ("license", "license_name") if card.get(key)}
        link = str(card.get("license_link")).removeprefix("./")
        # An address without a password in it, or a document beside the card.
        document = re.fullmatch(r"[\w-]+|[\w.-]+\.(md|txt|rst|pdf)", link)
        if re.match(r"https?://[^/@]+(/|$)", link) or (document and (self.folder / link).is_file()):
            found["license_link"] = link
        return found


def read_settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
