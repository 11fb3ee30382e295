"""Public data, which is downloaded, and the tables and texts that users bring."""

from evenhand._data.downloads import DATASETS, Data, DataUnavailable, fetch
from evenhand._data.labels import match_labels

__all__ = ["DATASETS", "Data", "DataUnavailable", "fetch", "match_labels"]
