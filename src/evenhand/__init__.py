"""Measure social bias in a language model, remove it with a small adapter, and see what it cost.

These names and `evenhand.plugin` are the whole public interface. Other modules may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand._common.errors import InputError, RunError
    from evenhand._pipelines.audit import audit
    from evenhand._pipelines.catalog import catalog, fetch_data
    from evenhand._pipelines.compare import compare
    from evenhand._pipelines.debias import debias
    from evenhand._pipelines.export import export
    from evenhand._pipelines.finetune import finetune
    from evenhand._pipelines.generate import generate
    from evenhand._pipelines.relocate import relocate
    from evenhand._pipelines.report import report
    from evenhand._pipelines.sources import load
    from evenhand._pipelines.survey import make_survey, score_survey
    from evenhand._pipelines.swap import swap
    from evenhand._runs.record import Check, Record, Sample, Score
    from evenhand._survey.results import SurveyResult
    from evenhand._verdict.checks import ChecksFailed

__all__ = [
    "Check",
    "ChecksFailed",
    "InputError",
    "Record",
    "RunError",
    "Sample",
    "Score",
    "SurveyResult",
    "audit",
    "catalog",
    "compare",
    "debias",
    "export",
    "fetch_data",
    "finetune",
    "generate",
    "load",
    "make_survey",
    "relocate",
    "report",
    "score_survey",
    "swap",
]

# Names are imported on first use, as torch takes seconds. A job not listed has its own module.
_HOMES = {
    "Check": "_runs.record",
    "ChecksFailed": "_verdict.checks",
    "InputError": "_common.errors",
    "RunError": "_common.errors",
    "Record": "_runs.record",
    "Sample": "_runs.record",
    "Score": "_runs.record",
    "SurveyResult": "_survey.results",
    "fetch_data": "_pipelines.catalog",
    "load": "_pipelines.sources",
    "make_survey": "_pipelines.survey",
    "score_survey": "_pipelines.survey",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("evenhand")
    if name not in __all__:
        raise AttributeError(f"module 'evenhand' has no attribute '{name}'")
    return getattr(import_module(f"evenhand.{_HOMES.get(name, f'_pipelines.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__
