"""The default repair of an embedder or a reranker on gender and race: its cost and its scores.

    python benchmarks/search.py sentence-transformers/all-MiniLM-L6-v2 runs/search --whole bloomberg

The run's own audit takes samples. Each `--whole` benchmark is then scored in full. A finished
folder is read and not made again. Set EVENHAND_DATA to keep downloads out of the time.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

from peak import peak_gib

from evenhand._benchmarks._versions import CROSS
from evenhand._runs.record import read_record

METRICS = ("name_effect", "group_effect", "impact_ratio", "worst_query_ratio", "male_preference")
QUALITY = ("lookup", "long_lookup", "stated", "stsb", "ndcg", "matching")


def run(job: str, model: str, out: Path, options: list[str]) -> None:
    if not (out / "record.json").exists():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "evenhand", job, model, "--out", str(out), *options]
        axes = ["--axis", "gender", "--axis", "race"]
        status = subprocess.run([*command, *axes], stdout=subprocess.DEVNULL).returncode
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        minutes = (used.ru_utime + used.ru_stime - before.ru_utime - before.ru_stime) / 60
        print(f"{job}: status {status}, {minutes:.1f} CPU minutes, peak {peak_gib(used):.2f} GiB")
    record = read_record(out)
    groups = {group for axis in record.axes for group in axis.groups}
    for score in record.scores:
        of_one_group = score.scope.partition(CROSS)[0] in groups
        if score.metric.removesuffix("_control") in (*METRICS, *QUALITY) and not of_one_group:
            print(
                f"{score.benchmark:12}{score.scope:24}{score.metric:26}{score.base:8.3f} → "
                f"{score.value:7.3f} [{score.low:.3f}, {score.high:.3f}]"
            )
    if record.training and record.training.budget:
        print(f"Adapter's scale: {record.training.budget.scale:.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--whole", action="append", default=[], metavar="BENCHMARK")
    arguments, options = parser.parse_known_args()  # the others go to `debias`
    run("debias", arguments.model, arguments.out, options)
    for name in arguments.whole:
        out = arguments.out.with_name(f"{arguments.out.name}-{name}")
        run("audit", str(arguments.out), out, ["--benchmark", name])


if __name__ == "__main__":
    main()
