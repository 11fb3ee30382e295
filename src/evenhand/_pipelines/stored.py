"""Giving a model in memory a place that a run can load it from."""

import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evenhand._backends import Model, lazy, load_model
from evenhand._backends.own_files import TOKENIZER_CONFIG, read_settings
from evenhand._backends.portable import restore_files, same_config, same_tokenizer
from evenhand._backends.saving import can_save, save_model
from evenhand._backends.search_loading import load_search_model
from evenhand._backends.search_model import SearchModel
from evenhand._common.errors import InputError
from evenhand._common.files import write_whole
from evenhand._pipelines.lineage import file_sources
from evenhand._runs import layout


def check_storable(base: Model) -> None:
    if not can_save(base.network):
        raise InputError(
            "A model in memory that carries a prefix cannot be stored with a run. "
            "Pass the folder that it was loaded from."
        )


def stored(base: Model, out: Path) -> Model:
    """`base` with a name that it can be loaded by. It is saved in the run only if it has none."""
    if origin := base.network.name_or_path:
        with suppress(InputError):
            language = partial(load_model, text_only=base.info.architecture.endswith("ForCausalLM"))
            found = (load_search_model if base.info.use else language)(origin, device="cpu")
            if isinstance(found, SearchModel) and base.info.prompts:
                found = found.prompted(base.info.prompts)
            if (
                found.info.fingerprint == base.info.fingerprint
                and same_config(found.network.config, base.network.config)
                and same_tokenizer(found.tokenizer, base.tokenizer)
                and getattr(found, "reading", None) == getattr(base, "reading", None)
            ):
                return replace(base, info=found.info)

    def save(draft: Path) -> None:
        if isinstance(base, SearchModel):
            base.pipeline.save(str(draft), create_model_card=False)
        merged = any(map(lazy.updates, base.network.parameters()))  # which 16 bits would round
        save_model(base, draft, like=None if merged else base)
        restore_files(base, draft, file_sources(base))
        if isinstance(base, SearchModel):  # its length is kept with its tokenizer
            path = draft / TOKENIZER_CONFIG
            settings = read_settings(path) | {"model_max_length": base.pipeline.max_seq_length}
            path.write_text(json.dumps(settings, indent=2), "utf-8")

    write_whole(out / layout.BASE, save)
    return base.named(str((out / layout.BASE).resolve()))
