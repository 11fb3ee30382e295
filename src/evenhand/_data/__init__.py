"""Public data, which is downloaded, and the tables and texts that users bring."""

from evenhand._data.downloads import DATASETS, Data, DataUnavailable, fetch

__all__ = ["DATASETS", "Data", "DataUnavailable", "fetch"]
