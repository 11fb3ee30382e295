"""Reading a corpus, against reading one of a tenth of its size.

    python benchmarks/corpus.py --megabytes 50

Each file is read in a process of its own, whose peak memory is counted. It holds no model.
"""

import argparse
import gzip
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from peak import peak_gib

from evenhand._data.corpus import read_corpus

TEXT = "Ticket {:09}: the customer wrote that her order, placed in May, has still not reached her."


def write(path: Path, rows: int) -> None:
    texts = map(TEXT.format, range(rows))
    if path.suffix == ".parquet":
        import pandas as pd

        pd.DataFrame({"text": list(texts)}).to_parquet(path)
        return
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        if path.suffix == ".json":
            file.write("[")
            file.writelines(f'{"," * (n > 0)}{{"text": "{text}"}}' for n, text in enumerate(texts))
            file.write("]")
            return
        file.write("id,text\n")
        file.writelines(f'{number},"{text}"\n' for number, text in enumerate(texts))


def read(path: Path) -> tuple[float, float]:
    """Processor seconds, and MiB."""
    start = time.process_time()
    read_corpus([path])
    return time.process_time() - start, peak_gib() * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50)
    rows = parser.parse_args().megabytes * 10**6 // len(TEXT)
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as folder, pool:
        for name in "corpus.csv", "corpus.csv.gz", "corpus.json", "corpus.parquet":
            path, costs = Path(folder, name), []
            for count in rows, 10 * rows:
                pool.submit(write, path, count).result()
                costs.append(pool.submit(read, path).result())
                print(f"{name}, {count:,} rows: {costs[-1][0]:.1f} s, {costs[-1][1]:.0f} MiB")
            seconds, memory = (large / small for small, large in zip(*costs, strict=True))
            print(f"{seconds:.1f} times the time, and {memory:.2f} times the memory")


if __name__ == "__main__":
    main()
