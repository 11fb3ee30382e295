"""A record as people read it: the page, the tables and the model card."""

from evenhand._report.card import model_card
from evenhand._report.page import write_report
from evenhand._verdict.answers import verdict
from evenhand._verdict.caveats import notes, warnings

__all__ = ["model_card", "notes", "verdict", "warnings", "write_report"]
