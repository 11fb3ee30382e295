"""An axis that is another with one group more."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from pydantic import BaseModel

from evenhand._axes.frames import STRICT
from evenhand._axes.schema import Axis, Misfit, Term

_JOINED = ("keep", "ambiguous", "personal", "places", "surnames", "stereotypes")


class Extension(BaseModel):
    """The `extends` table: the axis to build on, and the new group's terms."""

    model_config = STRICT

    axis: Term
    group: Term
    terms: dict[Term, Term] = {}  # by the first group's term
    names: list[Term] = []  # dealt in turn to the tuples of names that `terms` leaves out


class Extending(BaseModel):
    """A file that has an `extends` table, among keys that are checked later."""

    extends: Extension


def extended(base: Axis, added: Extension, own: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `base` with the new group. Of the `own` keys, lists of terms add to base's."""
    terms = dict(zip((row[0] for row in base.names), cycle(added.names))) | added.terms

    def longer(row: list[str]) -> list[str]:
        if row[0] not in terms:
            raise Misfit(f"give the term of {added.group} for '{row[0]}'", "extends", "terms")
        return [*row, terms[row[0]]]

    def with_phrase(row: list[str]) -> list[str]:
        phrase = " ".join(terms.get(word, word) for word in row[0].split())
        return longer(row) if row[0] in terms or phrase == row[0] else [*row, phrase]

    fields = base.model_dump(exclude={"name", "shares"})
    fields["groups"].append(added.group)
    fields["owned"][added.group] = []
    for key in {"pronouns", "words", "titles", "names"} - own.keys():
        fields[key] = [longer(row) for row in fields[key]]
    for probes in (fields["probes"] or {}).values() if "probes" not in own else ():
        probes["people"] = [with_phrase(row) for row in probes["people"]]
        for fact in probes["facts"]:
            fact["words"] = longer(fact["words"])
    joined = {key: fields[key] + own[key] for key in _JOINED if isinstance(own.get(key), list)}
    return {**fields, **own, **joined}
