"""A record as people read it: the page, the verdict, the warnings and the model card."""

from evenhand._report.answers import Answer
from evenhand._report.card import model_card
from evenhand._report.caveats import notes
from evenhand._report.page import verdict, warnings, write_report

__all__ = ["Answer", "model_card", "notes", "verdict", "warnings", "write_report"]
