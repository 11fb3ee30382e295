"""A command's flags, made from the fields of its job's config."""

from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, TypeVar, get_origin

from pydantic.fields import FieldInfo
from typer import Option

from evenhand._common.errors import InputError
from evenhand._pipelines.config import Flag, Job

Command = TypeVar("Command", bound=Callable[..., None])


def flags_of(config: type[Job]) -> Callable[[Command], Command]:
    """Replace a command's `**flags` with an option for each field, the job's own fields first."""

    def decorate(command: Command) -> Command:
        model, *own, _ = signature(command).parameters.values()
        rank = {name: -at for at, c in enumerate(config.mro()[::-1]) for name in _declared(c)}
        made = [
            _option(name, config.model_fields[name]) for name in sorted(rank, key=rank.__getitem__)
        ]
        made.sort(key=lambda option: option.default is not Parameter.empty)
        named = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own]
        vars(command)["__signature__"] = Signature([model, *made, *named])
        command.__annotations__ = {p.name: p.annotation for p in (model, *made, *named)}
        return command

    return decorate


def keywords(config: type[Job], flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags as the job's function takes them. Those that were not given are left out."""
    found = {name: value for name, value in flags.items() if value not in (None, [], ())}
    for name, value in found.items():
        if get_origin((field := config.model_fields[name]).annotation) is Mapping:
            found[name] = _assignments(_flag_name(name, field), value)
    if "corpus" in found:  # in Python, a list of strings can also be the texts themselves
        found["corpus"] = list(map(Path, found["corpus"]))
    return found


def _declared(cls: type) -> list[str]:
    fields = getattr(cls, "model_fields", {}) if cls.__module__ == Job.__module__ else {}
    return [name for name in fields if name in vars(cls).get("__annotations__", {})]


def _flag(field: FieldInfo) -> Flag:
    return next(each for each in field.metadata if isinstance(each, Flag))


def _flag_name(name: str, field: FieldInfo) -> str:
    return _flag(field).name or f"--{name.replace('_', '-')}"


def _option(name: str, field: FieldInfo) -> Parameter:
    flag, spelling = _flag(field), _flag_name(name, field)
    default = Parameter.empty if field.is_required() else field.default
    kind: Any = {"N": int, "TOKENS": int, "PERCENT": float, None: bool}.get(flag.metavar, str)
    if get_origin(field.annotation) in (tuple, Mapping):
        kind, default = GenericAlias(list, kind), None
    if default is True:
        spelling += f"/--no-{spelling[2:]}"
    option = Option(
        spelling, metavar=flag.metavar, help=flag.help, show_default=flag.default or True
    )
    kind = kind | None if default is None else kind
    annotation: Any = Annotated[kind, option]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _assignments(option: str, texts: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise InputError(f"{option} takes NAME=VALUE, not '{text}'.")
        # The later of two settings wins, but dropping one of two limits could pass a model.
        if option != "--set" and found.get(key, value) != value:
            raise InputError(f"{option} has two values for {key}. Give one.")
        found[key] = value
    return found
