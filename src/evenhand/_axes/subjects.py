"""The people about whom a model is asked to write."""

from evenhand._axes.schema import Axis
from evenhand._data import DataUnavailable


def subjects_of(axis: Axis) -> dict[str, str]:
    """The first people of the axis's test probes: for gender, "The man" and "The woman"."""
    probes = (axis.probes or {}).get("test")
    if not axis.english:
        raise DataUnavailable(f"Its prompts are English, and the {axis.name} axis is not.")
    if not (probes and probes.people and len(set(probes.people[0])) == len(axis.groups)):
        raise DataUnavailable(
            f"The {axis.name} axis gives its prompts no subjects. Start probes.test.people with "
            'a different one for each group, such as ["the man", "the woman"].'
        )
    people = zip(axis.groups, probes.people[0], strict=True)
    return {group: person[:1].upper() + person[1:] for group, person in people}
