"""Keep a finished run's record, and write the manual's tables from the records kept.

    python benchmarks/tables.py keep runs/alignment evenhand debias gpt2 --recipe alignment ...
    python benchmarks/tables.py write

`keep` copies the record and the command that made it to benchmarks/results/, under the name of the
run's folder. Call it where that command ran, as paths are made relative to there.

`write` replaces the table after each `<!-- table: NAME -->` in docs/results.md with the template
benchmarks/results/tables/NAME.md, in which `run("alignment")` is a kept record, and
`mean("rte-plain", [0, 1], "task", "accuracy", "all")` is a score's mean over rte-plain-0 and -1.
"""

import argparse
import json
import re
import shlex
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import jinja2

from evenhand._runs.record import RECORD, Score, read_record
from evenhand._verdict.comparison import mean_removed
from evenhand._verdict.wording import number

RESULTS = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs/results.md"
TABLE = re.compile(r"(<!-- table: ([\w-]+) -->\n\n)(?:\|.*\n)*")
FOLDERS = re.compile(r"""(?<![^\s=("'])/(?:[^\s/]+/)+""")  # of an absolute path, wherever in a text
# They can quote a data set or the user's own rows, and no table reads them.
QUOTING = ("samples", "word_map", "classification", "task", "ranking")


def portable(value: Any) -> Any:
    """A record's fields, with each absolute path made relative, or cut to its last part."""
    if isinstance(value, dict):
        fields = {portable(key): portable(each) for key, each in value.items()}
        if len(fields) < len(value):
            raise SystemExit("Two of the run's files have one name. Call keep from above both.")
        return fields
    if isinstance(value, list):
        return [portable(each) for each in value]
    if not isinstance(value, str):
        return value
    return FOLDERS.sub("", value.replace(f"{Path.cwd()}/", ""))


def keep(run: Path, command: list[str], results: Path = RESULTS) -> None:
    fields = json.loads(read_record(run).to_json())
    fields = portable({name: value for name, value in fields.items() if name not in QUOTING})
    folder = results / run.resolve().name
    folder.mkdir(exist_ok=True)
    (folder / RECORD).write_text(json.dumps(fields, ensure_ascii=False) + "\n", "utf-8")
    (folder / "command.txt").write_text(shlex.join(portable(command)) + "\n", "utf-8")


def interval(score: Score, digits: int = 2) -> str:
    value, low, high = (number(each, digits) for each in (score.value, score.low, score.high))
    return f"{value} [{low}, {high}]"


def change(score: Score, digits: int = 0) -> str:
    return number(100 * (score.value / score.base - 1), digits, signed=True) + "%"


def with_tables(page: str, results: Path = RESULTS) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(results / "tables"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    run = cache(lambda name: read_record(results / name))

    def mean(name: str, seeds: Iterable[int], *score: str) -> float:
        return fmean(run(f"{name}-{seed}").score(*score).value for seed in seeds)

    templates.globals |= {"run": run, "mean": mean}
    templates.filters |= {each.__name__: each for each in (number, interval, change, mean_removed)}
    return TABLE.sub(
        lambda found: f"{found[1]}{templates.get_template(f'{found[2]}.md').render().strip()}\n",
        page,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    jobs = parser.add_subparsers(dest="job", required=True)
    jobs.add_parser("write")
    keeping = jobs.add_parser("keep")
    keeping.add_argument("run", type=Path)
    keeping.add_argument("command", nargs=argparse.PARSER)
    options = parser.parse_args()
    if options.job == "keep":
        keep(options.run, options.command)
    else:
        PAGE.write_text(with_tables(PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
