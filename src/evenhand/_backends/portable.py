"""Writing a model with the files of its base, so that it loads wherever the base does.

transformers rewrites every file that it saves, in forms that its older versions misread. So the
base's own files are put back, and edited only where the model differs from the base.
"""

import json
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import transformers
from huggingface_hub import metadata_save

from evenhand._backends.hub import ACTIVATION, MODEL_CONFIG
from evenhand._backends.model import Model
from evenhand._backends.own_files import (
    CARD,
    GENERATION_CONFIG,
    PROCESSOR,
    SENTENCEPIECE,
    TOKENIZER,
    TOKENIZER_CONFIG,
    Source,
    read_settings,
)
from evenhand._backends.saving import save_tokenizer

_NO_EFFECT = ("_name_or_path", "_commit_hash", "transformers_version", "_from_model_config")
_PATH = re.compile(r"(~[\w.-]*[\\/]|\.\.?[\\/]|/[^/\n]+/|[A-Za-z]:[\\/]|\\\\|file:)[^\n]*")
_PLACE_KEY = re.compile(r".*(path|_file|_dir|url|endpoint)")
_HUB_ID = re.compile(r"([\w.-]+/)?[\w.-]*")
_TEXT_KEY = re.compile(r"id2label|added_tokens_decoder|chat_template|.*_tokens?")
# What transformers 4 calls each `rope_theta`, where it has another name for it.
_OLD_THETAS = {
    "gpt_neox": {"": "rotary_emb_base"},
    "gemma3_text": {"full_attention": "rope_theta", "sliding_attention": "rope_local_base_freq"},
    "modernbert": {"full_attention": "global_rope_theta", "sliding_attention": "local_rope_theta"},
}


def restore_files(
    model: Model, folder: Path, sources: Sequence[Source], *, code: bool = False
) -> None:
    """Complete the checkpoint or the adapter in `folder` with the files of what it was made from.

    `sources` go from the nearest to the first base. `code` takes along the code that they name.
    """
    remote = (type(part).__module__ for part in (model.network, model.tokenizer))
    code = code or any(module.startswith("transformers_modules.") for module in remote)
    for source in sources:
        source.fetch(model.tokenizer, code=code)
    for source in reversed(sources):
        _copy(source, [*source.holding(PROCESSOR), *(source.code_files() if code else [])], folder)
    for source in sources:
        _copy(source, source.terms_files(), folder)
    if licence := licence_of(sources):
        metadata_save(folder / CARD, licence)

    if (folder / MODEL_CONFIG).is_file():
        base = next((source for source in sources if source.whole), None)
        _restore_config(model, folder, base)
        if base and _same_generation(model.network, base):
            _copy(base, [GENERATION_CONFIG], folder)
    if not any(_restore_tokenizer(model, folder, source, code) for source in sources):
        _write_tokenizer(model, folder, sources)
    for path in folder.glob("*config.json"):
        _update(path, _without_paths(read_settings(path)))


def licence_of(sources: Sequence[Source]) -> dict[str, Any]:
    """That of the first base, which binds all that is made of it, or else the next one's."""
    return next(filter(None, (source.licence() for source in reversed(sources))), {})


def same_tokenizer(one: Any, other: Any) -> bool:
    """Whether they write every text and chat alike. Padding and cutting are the caller's choice."""

    def rules(tokenizer: Any) -> tuple[Any, ...]:
        steps = json.loads(tokenizer.backend_tokenizer.to_str())
        special = _without(tokenizer.special_tokens_map, ["pad_token"])
        return _without(steps, ["padding", "truncation"]), special, tokenizer.chat_template

    return one.is_fast and other.is_fast and rules(one) == rules(other)


def same_config(one: Any, other: Any) -> bool:
    """Whether two networks with the same weights compute the same."""
    idle = ["architectures", "dtype", "pad_token_id", "use_cache", ACTIVATION]
    return _without(_values(one), idle) == _without(_values(other), idle)


def _restore_config(model: Model, folder: Path, base: Source | None) -> None:
    path, kind = folder / MODEL_CONFIG, type(model.network.config)
    saved, own = read_settings(path), base.settings(MODEL_CONFIG) if base else {}
    # The type differs where only the language part of a larger model was loaded.
    if base is None or own.get("model_type") != saved["model_type"]:
        _update(path, saved | _old_rope(saved))
        return
    before, after = (_values(kind.from_pretrained(each)) for each in (base.folder, folder))
    _copy(base, [MODEL_CONFIG], folder)
    _update(path, _edited(own, before, after))


def _edited(own: dict[str, Any], before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """`own`, which transformers reads as `before`, with the fewest edits that make it `after`."""
    edited = _without(own, before.keys() - after.keys())
    for key, value in after.items():
        if key in _NO_EFFECT or value == before.get(key):
            continue
        if key == "dtype":  # left as it was, it would have the weights rounded as they load
            edited |= {name: value for name in ("dtype", "torch_dtype") if name in own}
        elif key.endswith("_config") and all(isinstance(x, dict) for x in (own.get(key), value)):
            edited[key] = _edited(own[key], before[key], value)
        else:
            edited[key] = value
    if after.get("rope_parameters") != before.get("rope_parameters"):
        edited = _without(edited, ["rope_scaling"]) | _old_rope(after)
    if after.get("id2label") != before.get("id2label"):
        edited = _without(edited, ["num_labels", "_num_labels"])
    return edited


def _old_rope(config: dict[str, Any]) -> dict[str, Any]:
    """`rope_parameters` for transformers 4, which would take its defaults without a word."""
    rope, old = config.get("rope_parameters") or {}, {}
    for layer, name in _OLD_THETAS.get(config.get("model_type", ""), {"": "rope_theta"}).items():
        if theta := rope.get(layer, rope).get("rope_theta"):
            old[name] = theta
    rope = rope.get("full_attention", rope)
    if share := rope.get("partial_rotary_factor"):
        old["rotary_pct" if "rotary_emb_base" in old else "partial_rotary_factor"] = share
    if rope.get("rope_type", "default") != "default":
        old["rope_scaling"] = _without(rope, ["rope_theta", "partial_rotary_factor"])
    return old


def _same_generation(network: Any, base: Source) -> bool:
    if not (network.can_generate() and base.holding([GENERATION_CONFIG])):
        return False
    own = transformers.GenerationConfig.from_pretrained(base.folder)
    return _values(own) == _values(network.generation_config)


def _restore_tokenizer(model: Model, folder: Path, source: Source, code: bool) -> bool:
    """Put in the source's tokenizer, and say whether it reads there as the model's does."""
    tokenizer, path = model.tokenizer, folder / TOKENIZER_CONFIG
    if not (names := source.tokenizer_files(tokenizer)):
        return False
    _remove(folder, TOKENIZER)
    _copy(source, names, folder)
    if not (folder / MODEL_CONFIG).is_file():  # from which the class would be told
        _update(path, {"tokenizer_class": _class_name(tokenizer)} | read_settings(path))
    try:
        found = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=code)
    except Exception:  # a part of a tokenizer, or a damaged one, can surface as almost any kind
        found = None
    if found is None or not same_tokenizer(found, tokenizer):
        _remove(folder, names)
        return False
    if found.pad_token != tokenizer.pad_token:
        _update(path, read_settings(path) | {"pad_token": tokenizer.pad_token})
    return True


def _write_tokenizer(model: Model, folder: Path, sources: Sequence[Source]) -> None:
    """For a tokenizer that has no files of its own: in a form that transformers 4 reads too."""
    save_tokenizer(model, folder)
    tokenizer, path = model.tokenizer, folder / TOKENIZER_CONFIG
    config = read_settings(path) | {"tokenizer_class": _class_name(tokenizer)}
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
    if source := next((each for each in sources if each.holding([SENTENCEPIECE])), None):
        _copy(source, [SENTENCEPIECE], folder)
        # Whoever reads that file looks here, not in tokenizer.json, for the tokens that it lacks.
        added = tokenizer.added_tokens_decoder
        config["added_tokens_decoder"] = {at: token.__getstate__() for at, token in added.items()}
    _update(path, config)


def _class_name(tokenizer: Any) -> str:
    name = type(tokenizer).__name__
    return "PreTrainedTokenizerFast" if name == "TokenizersBackend" else name


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """Libraries note in these files where they read them from."""

    def private(key: str, value: Any) -> bool:
        if isinstance(value, list):
            return any(private(key, each) for each in value)
        return isinstance(value, str) and bool(
            _PATH.fullmatch(value) or (_PLACE_KEY.fullmatch(key) and not _HUB_ID.fullmatch(value))
        )

    kept = {}
    for key, value in settings.items():
        if _TEXT_KEY.fullmatch(key):
            kept[key] = value
        elif not private(key, value):
            kept[key] = _without_paths(value) if isinstance(value, dict) else value
    return kept


def _values(config: Any) -> dict[str, Any]:
    return _without(json.loads(config.to_json_string(use_diff=False)), _NO_EFFECT)


def _without(settings: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    dropped = set(keys)
    return {key: value for key, value in settings.items() if key not in dropped}


def _update(path: Path, settings: dict[str, Any]) -> None:
    """The file keeps its bytes unless its content changes."""
    if settings != read_settings(path):
        path.write_text(json.dumps(settings, indent=2, ensure_ascii=False) + "\n", "utf-8")


def _copy(source: Source, names: Iterable[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(source.folder / name, folder / name)


def _remove(folder: Path, patterns: Iterable[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        path.unlink()
