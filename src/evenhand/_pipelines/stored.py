"""Giving a model in memory a place that a run can load it from."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evenhand._backends import Model, load_model
from evenhand._backends.portable import restore_files, same_config, same_tokenizer
from evenhand._backends.saving import can_save, save_model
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
            found = load_model(origin, device="cpu")
            if (
                found.info.fingerprint == base.info.fingerprint
                and same_config(found.network.config, base.network.config)
                and same_tokenizer(found.tokenizer, base.tokenizer)
            ):
                return replace(base, info=found.info)

    def save(draft: Path) -> None:
        save_model(base, draft)
        restore_files(base, draft, file_sources(base))

    write_whole(out / layout.BASE, save)
    return base.named(str((out / layout.BASE).resolve()))
