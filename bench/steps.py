"""One S-SEG run on one thread in float64, beside Numba, JAX and NumPy."""

from collections.abc import Callable
from functools import partial

from bench import problems
from bench.contest import Workload, build, contest
from bench.harness import OURS, Report, Table, race
from bench.peers.job import Data


def add_row(
    table: Table,
    label: str,
    data: Data,
    workload: Workload,
    floor: float | None,
    aim: float | None = None,
) -> None:
    """Race one workload. A further ratio charges us, but no peer, for building the problem."""
    building = race({OURS: partial(build, data)}, threads=workload.threads, rounds=2, cold=[OURS])
    timings = contest(data, building[OURS].value, workload)
    best_peer = min(timing.seconds for name, timing in timings.items() if name != OURS)
    in_all = best_peer / (timings[OURS].seconds + building[OURS].seconds)
    extra = {"steps": f"{workload.steps:,}", "with construction": f"{in_all:.2f}x"}
    per = workload.steps * workload.sweep * workload.repeats
    table.compare(label, timings, floor=floor, aim=aim, per=per, extra=extra)


def main() -> None:
    """Print and save the table."""
    report = Report("steps", __doc__)
    report.parse()
    table = report.table("Time for a step of one run")
    rows: list[tuple[str, Callable[[], Data], Workload, float]] = [
        ("the paper's game, d = 200", problems.paper_game, Workload(20_000), 2),
        ("unstructured, d = 20", partial(problems.dense_sum, 100, 20), Workload(1_000_000), 1.4),
        ("unstructured, d = 200", partial(problems.dense_sum, 100, 200), Workload(20_000), 1),
        (
            "sparse rows, n = d = 10⁶",
            partial(problems.sparse_rows, 10**6, 10**6),
            Workload(5_000_000, trial_steps=50_000),
            2.5,
        ),
    ]
    for name in ("a9a_variant.svm", "sofia_demo_train.svm"):
        if report.wants(name) and (path := report.data_file(name)):
            rows.append((name, partial(problems.svmlight_rows, path), Workload(1_000_000), 1.3))
    for label, make, workload, floor in rows:
        if report.wants(label):
            add_row(table, label, make(), workload, floor)
    report.finish()


if __name__ == "__main__":
    main()
