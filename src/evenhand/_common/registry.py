"""The recipes or benchmarks: evenhand's own, and those that other installed packages add."""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import TypeVar

from evenhand._common.errors import InputError

T = TypeVar("T")

KINDS = ("causal", "masked")


def check_kinds(kinds: tuple[str, ...]) -> None:
    if isinstance(kinds, str) or not kinds or not set(kinds) <= set(KINDS):
        raise InputError(f"kinds must be a tuple of one or both of {KINDS}, not {kinds!r}")


class Registry(Mapping[str, T]):
    """Another package is imported only when its entry is asked for, and cannot replace ours."""

    def __init__(self, group: str, kind: type[T], own: Mapping[str, T]) -> None:
        self.group, self.kind, self.own = group, kind, own

    def __getitem__(self, name: str) -> T:
        if name in self.own:
            return self.own[name]
        point = {each.name.lower(): each for each in entry_points(group=self.group)}[name]
        culprit = f"'{name}' ({point.value}, from the entry points {self.group})"
        try:
            found = point.load()
        except Exception as error:  # someone else's import can fail in any way
            cause = str(error).rstrip(".")
            raise InputError(f"Cannot load {culprit}: {cause}. Mend or uninstall it.") from error
        if not isinstance(found, self.kind):
            maker = f"evenhand.plugin.{self.kind.__name__.lower()}"
            raise InputError(f"{culprit} was not made by {maker}. Mend or uninstall it.")
        return found

    def __contains__(self, name: object) -> bool:
        return name in self.own or name in list(self)

    def __iter__(self) -> Iterator[str]:
        added = sorted(each.name.lower() for each in entry_points(group=self.group))
        return iter(dict.fromkeys([*self.own, *added]))

    def __len__(self) -> int:
        return sum(1 for _ in self)
