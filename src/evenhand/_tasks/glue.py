"""The three GLUE tasks (Wang et al. 2019) of Yu et al. Their dev sets serve as test sets."""

from dataclasses import dataclass

from evenhand._data import Data
from evenhand._data.examples import Example, Examples
from evenhand._data.lines import fault, read_lines


@dataclass(frozen=True)
class Glue:
    folder: str
    summary: str
    texts: tuple[int, ...]  # columns
    label: int
    labels: dict[str, str]  # by their spelling in the file, in the order of GLUE's numbers
    header: bool = True

    def read(self, data: Data, split: str) -> Examples:
        path, rows = data.path(f"glue/{self.folder}/{split}.tsv"), []
        for line, text in enumerate(read_lines(path), 1):
            # The files quote nothing, so a quotation mark is part of its text.
            cells = [cell.strip() for cell in text.split("\t")]
            if any(cells) and line > self.header:
                if (
                    len(cells) <= max(*self.texts, self.label)
                    or cells[self.label] not in self.labels
                ):
                    raise fault(path, line, f"this is no row of {self.folder}. Fetch it again.")
                texts = tuple(cells[column] for column in self.texts)
                rows.append(Example(line, texts, self.labels[cells[self.label]]))
        if not rows:
            raise fault(path, 1, "the file holds no rows. Fetch it again.")
        return Examples(path, rows)


GLUE = {
    "sst2": Glue(
        "SST-2",
        "Say whether a film review is positive.",
        (0,),
        1,
        {"0": "negative", "1": "positive"},
    ),
    "rte": Glue(
        "RTE",
        "Say whether one text entails another.",
        (1, 2),
        3,
        {"entailment": "entailment", "not_entailment": "not_entailment"},
    ),
    "cola": Glue(
        "CoLA",
        "Say whether a sentence is grammatical.",
        (3,),
        1,
        {"0": "unacceptable", "1": "acceptable"},
        header=False,
    ),
}
