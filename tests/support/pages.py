"""Reading a drawn report."""

import html
import re

from evenhand._report import write_report
from evenhand._runs.record import read_record


def drawn(folder, record=None):
    """The path of the page of `record`, or else of the record that is saved in `folder`."""
    return write_report(folder, record or read_record(folder))


def text_of(folder, record=None):
    page = drawn(folder, record).read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.split("</style>")[1])).split())
