"""Adds up the numbers from 1 to 100,000 on Spark, and writes the sum to a file.

Usage: spark_sum.py GATE RESULT. Every task leaves a mark in the folder GATE, then waits until
GATE/open exists, so that a test can act while the job is under way.
"""

import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyspark import SparkContext


def main(gate: Path, result: Path) -> None:
    def add_up(index: int, numbers: Iterable[int]) -> Iterator[int]:
        (gate / f"task-{index}").touch()
        while not (gate / "open").exists():
            time.sleep(0.1)
        yield sum(numbers)

    with SparkContext(appName="sum") as spark:
        total = spark.parallelize(range(1, 100_001), 4).mapPartitionsWithIndex(add_up).sum()
    result.write_text(str(total))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
