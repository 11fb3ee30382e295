"""The example plugin, as if it were installed."""

import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"


def install_example(tmp_path, monkeypatch):
    """The example's entry points as pip would write them, and two that are broken."""
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    groups["evenhand.recipes"] |= {"absent": "no_such_module:x", "bare": "even_odds:CHORES"}
    (folder := tmp_path / "site/even_odds-0.1.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Name: even-odds\nVersion: 0.1\n")
    (folder / "entry_points.txt").write_text(
        "".join(
            f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in points.items())
            for group, points in groups.items()
        )
    )
    for path in folder.parent, EXAMPLE:
        monkeypatch.syspath_prepend(path)
