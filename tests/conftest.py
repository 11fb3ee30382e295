import os
from pathlib import Path

import pytest

from tiny import save_tiny


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVENHAND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def causal_folder(tmp_path_factory):
    return save_tiny("gpt2", tmp_path_factory.mktemp("causal"))


@pytest.fixture(scope="session")
def masked_folder(tmp_path_factory):
    return save_tiny("bert", tmp_path_factory.mktemp("masked"))


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("EVENHAND_DATA"):
        pytest.skip("needs the public data: set EVENHAND_DATA (see `evenhand data fetch`)")
    return Path(os.environ["EVENHAND_DATA"])
