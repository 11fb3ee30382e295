"""Drawing a report again."""

from pathlib import Path

from evenhand._jobs.arguments import Name
from evenhand._report import write_report


def report(folder: Name) -> Path:
    """Draw `report.html` from the record and items saved in `folder`, and return its path."""
    return write_report(Path(folder).expanduser())
