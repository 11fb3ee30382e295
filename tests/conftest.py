import gc
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
import transformers
from tiny import save_tiny

import evenhand
from evenhand._cli import main


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """A cache of the tests' own, and one thread, so that sums round alike on every machine."""
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    gc.freeze()  # every full collection would otherwise walk all that the test modules imported
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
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


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """Arguments for a short run that finds no public data."""
    axis = Path(__file__).with_name("fixtures") / "small-axis.toml"
    return {"axis": axis, "data": tmp_path_factory.mktemp("no-data"), "steps": 12}


@pytest.fixture(scope="session")
def run(causal_folder, quick, tmp_path_factory):
    """A finished run. Tests copy it before they change it."""
    out = tmp_path_factory.mktemp("run")
    evenhand.debias(causal_folder, out=out, **quick, max_damage=100)
    return out


@pytest.fixture
def format1(tmp_path):
    """A copy of what the first release wrote."""
    folder = shutil.copytree(Path(__file__).with_name("fixtures") / "format1", tmp_path / "format1")
    for file in folder.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"@FIXTURES@", folder.as_posix().encode()))
    (folder / "no-data").mkdir()
    return folder


@pytest.fixture
def command(monkeypatch, capfd):
    """Run the command in this process; give its exit status, stdout and stderr."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["evenhand", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capfd.readouterr()

    return run
