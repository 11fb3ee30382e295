"""Finding a model's files, and saying plainly why they cannot be had."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from huggingface_hub import file_exists, hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HFValidationError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from evenhand._common.errors import InputError

MODEL_CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
ACTIVATION = "sbert_ce_default_activation_function"  # a key that CrossEncoder takes from a config
DEEPEST = 100  # adapters on one another; only a circle of them gets this far


def locate(
    name: str, revision: str | None = None, *, fresh: bool = True
) -> tuple[Path, str | None]:
    """The configuration file of a model or a peft adapter, and its commit if it is on the hub.

    Unless it must be `fresh`, a commit in the cache will do.
    """
    folder = Path(name).expanduser()
    local = folder.exists() and revision is None  # only the hub has revisions
    if not (local or fresh) and (cached := _cached(name, revision)):
        return cached, cached.parent.name
    for file in (MODEL_CONFIG, ADAPTER_CONFIG):
        if local:
            if (folder / file).is_file():
                return folder / file, None
            continue
        try:
            path = Path(hf_hub_download(name, file, revision=revision))
        except RemoteEntryNotFoundError:
            continue
        except Exception as error:
            # Without an answer from the hub, what is in the cache will do.
            if cached := _cached(name, revision):
                return cached, cached.parent.name
            raise explain(name, error) from error
        return path, path.parent.name
    raise InputError(
        f"'{name}' holds no model: it has neither {MODEL_CONFIG} nor {ADAPTER_CONFIG}. "
        "Name a hub id, a model folder, a peft adapter or a finished run."
    )


def find(name: str, file: str, revision: str | None) -> Path | None:
    """A file of a folder, or of a commit on the hub. The cache knows what a commit lacks."""
    if revision is None:
        return path if (path := Path(name).expanduser() / file).is_file() else None
    if (cached := try_to_load_from_cache(name, file, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    with suppress(EntryNotFoundError):
        return Path(hf_hub_download(name, file, revision=revision))
    return None


def holds(name: str, file: str, revision: str | None) -> bool:
    """Whether `find` would give the file. It does not wait for a hub that cannot be reached."""
    if revision is None or try_to_load_from_cache(name, file, revision=revision) is not None:
        return find(name, file, revision) is not None
    try:
        return _on_hub(name, file, revision)
    except Exception:  # the HTTP library's errors are no OSErrors
        return False


@cache
def _on_hub(name: str, file: str, commit: str) -> bool:
    return file_exists(name, file, revision=commit)


def _cached(name: str, revision: str | None) -> Path | None:
    with suppress(HFValidationError):
        for file in (MODEL_CONFIG, ADAPTER_CONFIG):
            if isinstance(path := try_to_load_from_cache(name, file, revision=revision), str):
                return Path(path)
    return None


def unshadowed(name: str, revision: str | None) -> str:
    """What to give transformers, which would prefer a folder called `gpt2` to the hub's model."""
    if revision is None or not Path(name).exists():
        return name
    files = ["*.json", "*.txt", "*.model", "*.jinja", "*.py", "*model*.safetensors"]
    return snapshot_download(name, revision=revision, allow_patterns=files, ignore_patterns="*/*")


def is_blank(tokenizer: Any) -> bool:
    """Whether it has special tokens alone, as happens where a tokenizer's files are missing."""
    return len(tokenizer) <= len(tokenizer.all_special_ids)


def explain(name: str, error: BaseException) -> InputError:
    """Turn a failure to load into one message. The real cause is often several wrappers deep."""
    causes = [error]
    while (cause := causes[-1].__cause__) is not None:
        causes.append(cause)
    statuses = [getattr(getattr(cause, "response", None), "status_code", None) for cause in causes]
    status = next(filter(None, statuses), None)

    def was(*kinds: type) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    if was(GatedRepoError):
        return InputError(
            f"The model '{name}' is gated. Accept its terms at https://huggingface.co/{name}, "
            "then log in with `hf auth login`."
        )
    if was(RevisionNotFoundError):
        return InputError(f"The hub no longer has the revision of '{name}' that this run used.")
    if was(HFValidationError):
        return InputError(f"There is no folder '{name}', and it is not a hub id. Check the path.")
    if was(RepositoryNotFoundError) or status in (401, 403, 404):
        return InputError(
            f"'{name}' is not a folder here, and the hub does not serve it (HTTP {status}). "
            "Check the spelling; for a private model, log in with `hf auth login`."
        )
    if was(LocalEntryNotFoundError):
        reason = f"answered HTTP {status}" if status else "cannot be reached"
        return InputError(
            f"'{name}' is not a folder here nor in the cache, and the hub {reason}. "
            "Check the connection, or name a local model folder."
        )
    first_line = str(error).strip().partition("\n")[0] or type(error).__name__
    return InputError(f"Cannot load '{name}': {first_line}")
