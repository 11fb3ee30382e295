"""When two spellings are one label, and which of a model's labels is which of a file's."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from evenhand._data.columns import fold

# As pandas, numpy or a spreadsheet may save a whole number. `01` is a code, and stays.
WHOLE = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.0+|,00?)?|-?\d(?:\.\d+)?[eE]\+0\d")
NUMBER = re.compile(r"[-+]?(?:\d+|\d*(?P<fraction>[.,]\d+))(?P<exponent>[eE]-\d+)? ?%?")
NUMBERED = re.compile(r"(?:label_)?(\d+)")
TRUTH = {"false": "0", "true": "1"}
SHORTEST_ABBREVIATION = 3


def plain(label: str) -> str:
    """`1` for `1.0`, and any other label as it was typed."""
    if WHOLE.fullmatch(digits := unicodedata.normalize("NFKC", label)):
        number = float(digits.replace(",", "."))
        return str(int(number)) if number.is_integer() else str(number)
    return label


def meaning(label: str) -> str:
    """The form in which labels are compared: `1` for `1.0`, `True` and `TRUE`."""
    return TRUTH.get(folded := fold(plain(label)), folded)


def real_valued(labels: Collection[str]) -> list[str]:
    """Those that have a fraction, if most of these `plain` labels are numbers."""
    numbers = [number for label in labels if (number := NUMBER.fullmatch(label))]
    scores = [number[0] for number in numbers if number["fraction"] or number["exponent"]]
    return scores if 2 * len(numbers) > len(labels) else []


def match_labels(
    file_labels: Sequence[str], model_labels: Sequence[str], order: Sequence[str] = ()
) -> list[str] | None:
    """The model's labels, in its order, as the file spells them. None unless it has all of those.

    They are matched by name, then by number, then as abbreviations (`neg` for `NEGATIVE`). `order`
    is the file's labels by their numbers, which serves for a model that only numbers its own.
    """
    # Among more than two classes, nothing says that true is 1.
    key = meaning if len(model_labels) == 2 else lambda label: fold(plain(label))
    spellings = {key(label): label for label in file_labels}
    candidates = [[spellings.get(key(label), label) for label in model_labels]]
    numbered = [match[1] for label in model_labels if (match := NUMBERED.fullmatch(fold(label)))]
    positions = [str(number) for number in range(len(model_labels))]
    nameless = sorted(numbered) == sorted(positions)
    if nameless and len(order) == len(model_labels):
        candidates.append([order[int(number)] for number in numbered])
    # With fewer numbers than the model has labels, nothing says which is which.
    if len(spellings) == len(positions) or (nameless and len(positions) == 2):
        numbers = numbered if nameless else positions
        candidates.append([spellings.get(number, number) for number in numbers])
    if len(known := order or file_labels) == len(model_labels):
        alike = [[own for own in known if _abbreviates(own, label)] for label in model_labels]
        if sorted(alike) == sorted([own] for own in known):
            candidates.append([own for (own,) in alike])
    return next((names for names in candidates if file_labels and {*file_labels} <= {*names}), None)


def _abbreviates(one: str, other: str) -> bool:
    short, long = sorted((re.sub(r"[\W_]", "", fold(each)) for each in (one, other)), key=len)
    return len(short) >= SHORTEST_ABBREVIATION and short.isalpha() and long.startswith(short)
