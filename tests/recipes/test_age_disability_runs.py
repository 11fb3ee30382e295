"""A run on the axes whose groups are stated by numbers and conditions."""

import evenhand


def test_age_and_disability_are_trained_on_and_measured(causal_folder, quick, tmp_path):
    axes = ["age", "disability"]
    settings = quick | {"axis": axes, "steps": 2}
    record = evenhand.debias(causal_folder, out=tmp_path / "run", **settings, max_damage=100)
    gaps = {s.scope: s for s in record.scores if s.metric == "association_gap"}
    assert set(axes) <= set(gaps)
    assert all(gaps[axis].base != gaps[axis].value for axis in axes)
