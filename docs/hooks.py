"""MkDocs hooks that write the reference from the code, and bring in the changelog."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

from mkdocs.structure.files import File, Files
from pydantic import BaseModel
from typer.main import get_command

import evenhand
from evenhand import plugin
from evenhand._cli.commands import app

CHANGELOG = Path(__file__).parents[1] / "CHANGELOG.md"


def on_files(files: Files, config: Any) -> Files:
    text = CHANGELOG.read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return re.sub(r"<!-- (\w+) -->", lambda mark: "\n\n".join(SECTIONS[mark[1]]()), markdown)


def commands(group: Any = None, prefix: str = "evenhand") -> Iterator[str]:
    for name, command in (group or get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
            continue
        yield f"### `{prefix} {name}`"
        yield command.help
        rows = [(_usage(each), each.help, _default(each)) for each in command.params]
        yield _table(["Argument or option", "Meaning", "Default"], rows)


def _usage(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return f"`{parameter.name.upper()}`"
    value = "" if parameter.is_flag else parameter.metavar or parameter.name.upper()
    names = " / ".join([*parameter.opts, *parameter.secondary_opts])
    return f"`{names} {value}`".replace(" `", "`")


def _default(parameter: Any) -> str:
    if parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    return "" if parameter.default is None or parameter.default is False else str(parameter.default)


def settings() -> Iterator[str]:
    catalog = evenhand.catalog()
    for kind in ("recipe", "task"):
        for name, entry in catalog[f"{kind}s"].items():
            yield f"### The `{name}` {kind}"
            yield entry["summary"]
            for field, head in ("settings", "Setting"), ("search_settings", "For search models"):
                if found := entry.get(field):
                    rows = [(f"`{key}`", _defaults(it), it["summary"]) for key, it in found.items()]
                    yield _table([head, "Default", "Meaning"], rows)


def _defaults(setting: dict[str, Any]) -> str:
    others = {f"with `{adapter}`": value for adapter, value in setting["adapter_defaults"].items()}
    others["on masked models"] = setting["masked_default"]
    default = setting["default"]
    cases = [f"`{value}` {case}" for case, value in others.items() if value != default]
    return "; ".join([f"`{default}`", *cases])


def python() -> Iterator[str]:
    for module in (evenhand, plugin):
        yield from (f"::: {module.__name__}.{name}" for name in module.__all__)


def record() -> Iterator[str]:
    for model in dict.fromkeys(_models(evenhand.Record)):
        yield f"### Fields of `{model.__name__}`"
        yield inspect.cleandoc(model.__doc__ or "")
        # A field is explained by the comment at the end of its line.
        comments = dict(re.findall(r"^ +(\w+): .*  # (.*)$", inspect.getsource(model), re.M))
        rows = [
            (f"`{name}`", _type(field.annotation), field.description or comments.get(name))
            for name, field in model.model_fields.items()
            if not field.exclude
        ]
        yield _table(["Field", "Type", "Meaning"], rows)


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        yield annotation
        parts = [field.annotation for field in annotation.model_fields.values()]
    else:
        parts = list(get_args(annotation))
    for part in parts:
        yield from _models(part)


def _type(annotation: Any) -> str:
    unqualified = re.sub(r"(\w+\.)+", "", inspect.formatannotation(annotation))
    return f"`{unqualified}`"


def _table(header: Sequence[str], rows: Iterable[Sequence[str | None]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cell or '' for cell in line)} |" for line in lines)


SECTIONS = {section.__name__: section for section in (commands, settings, python, record)}
