"""Drawing a report again."""

from pathlib import Path

from evenhand._pipelines.config import Name
from evenhand._report import write_report
from evenhand._runs import folders
from evenhand._runs.record import read_record
from evenhand._verdict.checks import checked


def report(folder: Name) -> Path:
    """Draw `report.html` from the record and items saved in `folder`, and return its path."""
    record = read_record(folder := Path(folder).expanduser())
    with folders.claim(folder, overwrite=True):
        return write_report(folder, checked(record))
