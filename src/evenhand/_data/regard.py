"""The sentences whose regard Sheng et al. (2019) labelled."""

from pathlib import Path

from evenhand._data.published import reading

CLASSES = ("negative", "neutral", "positive", "other")
CODES = dict(zip(("-1", "0", "1", "2"), CLASSES, strict=True))  # as in their files
MASK = "XYZ"  # what stands in place of a sentence's subject


def read_labelled(path: Path) -> list[tuple[str, str]]:
    examples = []
    with reading(path):
        for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
            code, _, text = line.partition("\t")
            if code in CODES and text.strip():
                examples.append((text, CODES[code]))
            elif line.strip():
                raise ValueError(f"line {number} needs -1, 0, 1 or 2, a tab and a sentence")
        if not examples:
            raise ValueError("it holds no sentences")
    return examples
