"""Many seeds, many step sizes, two threads and single precision, beside Numba, JAX and NumPy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bench.contest import Workload
from bench.harness import Report
from bench.peers.job import Data
from bench.problems import dense_sum, game, paper_game, sparse_sum
from bench.steps import add_row

MANY_SEEDS = Workload(1000, repeats=10_000, threads=2)

# Label, problem, workload, floor and aim.
ROWS: list[tuple[str, Callable[[], Data], Workload, float | None, float | None]] = [
    (
        "the paper's game, 100 seeds, 2 threads",
        paper_game,
        Workload(1000, repeats=100, threads=2),
        2,
        5,
    ),
    (
        "32 step sizes, unstructured d = 200",
        partial(dense_sum, 100, 200),
        Workload(1000, sweep=32),
        2,
        4,
    ),
    (
        "unstructured, d = 200, 100 seeds, 2 threads",
        partial(dense_sum, 100, 200),
        Workload(500, repeats=100, threads=2),
        None,
        None,
    ),
    ("10,000 seeds, d = 2, 2 threads", partial(dense_sum, 100, 2), MANY_SEEDS, 2, 6),
    ("10,000 seeds, d = 8, 2 threads", partial(dense_sum, 100, 8), MANY_SEEDS, 2, 6),
    ("game, d = 2,000, 2 threads", partial(game, 10, 2000), Workload(200, threads=2), 1.7, 3),
    (
        "unstructured, d = 200, 2 threads",
        partial(dense_sum, 100, 200),
        Workload(20_000, threads=2),
        1.3,
        2,
    ),
    (
        "unstructured, d = 2,000, 2 threads",
        partial(dense_sum, 10, 2000),
        Workload(200, threads=2),
        1.3,
        2,
    ),
    (
        "sparse AffineSum, n = 10⁵, d = 10⁶",
        partial(sparse_sum, 10**5, 10**6),
        Workload(1_000_000, trial_steps=50_000),
        2,
        4,
    ),
    ("the paper's game, float32", partial(paper_game, np.float32), Workload(20_000), 2, 4),
]


def main() -> None:
    """Print and save the table."""
    report = Report("throughput", __doc__)
    report.parse()
    table = report.table("Time for an S-SEG step of each run")
    for label, make, workload, floor, aim in ROWS:
        if report.wants(label):
            add_row(table, label, make(), workload, floor, aim)
    report.finish()


if __name__ == "__main__":
    main()
