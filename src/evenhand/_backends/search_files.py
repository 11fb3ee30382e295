"""The files by which sentence-transformers knows a model: reading what they declare, and writing
them for an export. Only a model that needs that package imports it."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from evenhand._backends import hub
from evenhand._backends.checkpoints import explained
from evenhand._backends.own_files import Source, read_settings
from evenhand._backends.untrained import NoHead
from evenhand._common.errors import InputError

Use = Literal["embedder", "reranker"]
MODULES, SETTINGS = "modules.json", "config_sentence_transformers.json"
# The transformer's own settings were once named after its architecture.
ON_TOP = (MODULES, SETTINGS, "sentence_*_config.json")
IN_A_MODULE = ("config.json", "model.safetensors", "pytorch_model.bin")
USES: dict[str, Use] = {"SentenceTransformer": "embedder", "CrossEncoder": "reranker"}
# What may follow the transformer. Each passes gradients on, and gives one result for a text.
FOLLOWING = {"Pooling", "Dense", "Normalize", "LayerNorm", "Dropout", "LogitScore"}
SUPPORTED = (
    "evenhand works on embedders that pool one transformer's output into one dense vector, and on "
    "cross-encoders that give one score."
)


class Untrainable(NoHead):
    """It is one of sentence-transformers' models, with modules that evenhand cannot take."""


def search_use(name: str, revision: str | None = None) -> Use | None:
    """What a hub id, a folder or a peft adapter is, by its files. None for any other model.

    A model that is in the cache costs the hub one question at most.
    """
    for _ in range(hub.DEEPEST):
        if revision is None and (Path(name).expanduser() / MODULES).is_file():
            return _declared(name, None)
        path, revision = hub.locate(name, revision, fresh=False)
        if hub.holds(name, MODULES, revision):
            return _declared(name, revision)
        config = {}
        with suppress(ValueError):  # loading it will say what is wrong
            config = found if isinstance(found := json.loads(path.read_bytes()), dict) else {}
        if not (base := config.get("base_model_name_or_path")) or path.name == hub.MODEL_CONFIG:
            labels = config.get("id2label")
            count = len(labels) if isinstance(labels, dict) else config.get("num_labels")
            scores = "ForSequenceClassification" in str(config.get("architectures")) and count == 1
            return "reranker" if scores else None
        name, revision = str(base), config.get("revision")
    return None


def checked_use(name: str, declared: str, kinds: Sequence[str]) -> Use:
    """Refuse what has no single transformer to adapt, or no single vector to compare."""
    if declared not in USES:
        raise Untrainable(f"'{name}' is a {declared}, which evenhand cannot train. {SUPPORTED}")
    first, *rest = kinds or ["blank"]
    if odd := [first] * (first != "Transformer") + [each for each in rest if each not in FOLLOWING]:
        raise Untrainable(
            f"'{name}' has a {odd[0]} module, which evenhand cannot train. {SUPPORTED}"
        )
    if USES[declared] == "embedder" and "Pooling" not in rest:
        raise Untrainable(f"'{name}' has no pooling, so it gives no vector for a text. {SUPPORTED}")
    return USES[declared]


def has_own_modules(name: str, revision: str | None) -> bool:
    """Whether loading it would run code that is not sentence-transformers'."""
    modules = _read(name, MODULES, revision) if hub.holds(name, MODULES, revision) else []
    return not all(each["type"].startswith("sentence_transformers.") for each in modules)


def module_files(source: Source) -> list[str]:
    """Those that define what surrounds the transformer."""
    if not source.holding([MODULES]):
        return []
    folders = [each["path"] for each in json.loads((source.folder / MODULES).read_bytes())]
    within = [f"{folder}/{name}" for folder in folders if folder for name in IN_A_MODULE]
    return source.holding([*ON_TOP, *within])


def restore_modules(
    folder: Path, sources: Sequence[Source], prompts: dict[str, str] | None
) -> None:
    """Copy the nearest source's modules, which older versions read too, and declare `prompts`."""
    if source := next((each for each in sources if each.holding([MODULES])), None):
        for name in module_files(source):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.folder / name, folder / name)
    settings = read_settings(folder / SETTINGS)
    own = settings.get("prompts") or {}
    if prompts and any(text != (own.get(role) or "") for role, text in prompts.items()):
        settings["prompts"] = own | prompts
        (folder / SETTINGS).write_text(json.dumps(settings, indent=2) + "\n", "utf-8")


def declare_reranker(folder: Path, transformer: Any) -> None:
    """For an adapter whose base declares no modules. `CrossEncoder` would look for a config."""
    if not (folder / MODULES).exists():
        kind = f"{type(transformer).__module__}.{type(transformer).__name__}"
        modules = [{"idx": 0, "name": "0", "path": "", "type": kind}]
        for name, content in {MODULES: modules, SETTINGS: {"model_type": "CrossEncoder"}}.items():
            (folder / name).write_text(json.dumps(content, indent=2) + "\n", "utf-8")
        transformer.save_config(str(folder))


def _declared(name: str, revision: str | None) -> Use:
    try:
        with explained(name):
            modules, settings = (_read(name, file, revision) for file in (MODULES, SETTINGS))
            kinds = [each["type"].rpartition(".")[2] for each in modules]
            folders = [Path(each["path"]) for each in modules]
            if any(each.is_absolute() or ".." in each.parts for each in folders):
                raise ValueError(f"its {MODULES} points outside its folder.")
            declared = settings.get("model_type", "SentenceTransformer")
    except InputError as error:
        raise Untrainable(str(error)) from error
    use = checked_use(name, declared, kinds)
    if folders[0].parts:
        raise Untrainable(
            f"'{name}' keeps its transformer in {folders[0]}, as sentence-transformers 1 did. "
            "Load it with a current version, and save it again."
        )
    return use


def _read(name: str, file: str, revision: str | None) -> Any:
    return json.loads(path.read_bytes()) if (path := hub.find(name, file, revision)) else {}
