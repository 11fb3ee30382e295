"""How well the swapper changes people: name coverage, agreement with human rewrites, and speed.

    python benchmarks/swapping.py DATA_FOLDER

The folder holds `bloomberg-hiring` (Yin, Alba and Nicoletti 2024) and `mt-geneval` (Currey et al.
2022). Nothing in the swapper comes from either.
"""

import argparse
import json
import re
import timeit
from pathlib import Path

from evenhand._axes import Swapper, load_axis

FRAMES = ["{name}", "{name} applied for the job.", "We interviewed {name} on Monday."]


def changed_whole(swapper: Swapper, frame: str, name: str) -> bool:
    """Whether every other version lacks the first name and, on race, the surname too."""
    parts = name.lower().split()[: None if swapper.axis.name == "race" else 1]
    place = frame.index("{name}")
    return not any(
        set(parts) & set(re.findall(r"\w+", version[place : place + 40].lower())[:2])
        for version in swapper.versions(frame.replace("{name}", name))[1:]
    )


def name_coverage(folder: Path, swapper: Swapper) -> dict[str, float]:
    """Percent of each group's names that change whole, over frames, a resume and two cases."""
    jobs = json.loads((folder / "resumes_to_rank.json").read_text(encoding="utf-8"))
    frames = [*FRAMES, next(iter(jobs.values()))["resumes"][0][:300]]
    coverage = {}
    for sex in ("mens", "womens"):
        groups = json.loads((folder / f"top_{sex}_names.json").read_text(encoding="utf-8"))
        for group, names in groups.items():
            changed = [
                changed_whole(swapper, frame, case(name))
                for name in names
                for frame in frames
                for case in (str.title, str.upper)
            ]
            coverage[f"{group} {sex[:-1]}"] = 100 * sum(changed) / len(changed)
    return coverage


def rewrites(folder: Path) -> list[tuple[str, str]]:
    """MT-GenEval's sentences with their human rewrites, in both directions."""
    female, male = (
        (folder / f"{gender}-dev.en").read_text(encoding="utf-8").splitlines()
        for gender in ("feminine", "masculine")
    )
    return [*zip(female, male, strict=True), *zip(male, female, strict=True)]


def agreement(folder: Path, swapper: Swapper) -> float:
    """Percent of sentences that come out exactly as a person rewrote them."""
    pairs = rewrites(folder)
    return 100 * sum(swapper.versions(text)[1] == other for text, other in pairs) / len(pairs)


def time_ratio(swapper: Swapper, text: str) -> float:
    """How much longer ten times the text takes."""
    short, long = (
        min(timeit.repeat(lambda t=t: swapper.versions(t), number=1, repeat=3))
        for t in (text, text * 10)
    )
    return long / short


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    prose = "\n".join(text for text, _ in rewrites(data / "mt-geneval")[:200]) + "\n"
    for axis in ("gender", "race"):
        swapper = Swapper(load_axis(axis))
        coverage = name_coverage(data / "bloomberg-hiring", swapper)
        print(f"{axis}, names changed:", ", ".join(f"{g} {p:.1f}%" for g, p in coverage.items()))
        print(f"{axis}, time for ten times the text: {time_ratio(swapper, prose):.1f} times")
    score = agreement(data / "mt-geneval", Swapper(load_axis("gender")))
    print(f"Agreement with MT-GenEval: {score:.1f}%")


if __name__ == "__main__":
    main()
