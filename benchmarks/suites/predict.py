"""Scoring the rows that a run was fitted on, which must give the run's own labels."""

import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import pipeline
from benchmarks.options import Options
from benchmarks.processes import OUT, job_config, peer_job, time_python
from benchmarks.tables import Row, at_most, show, verdict
from benchmarks.workloads import WORKLOADS, parquet_table


def run(options: Options) -> None:
    show("Whole process", (score(name, options) for name in options.cases(["table"])))


def score(name: str, options: Options) -> Row:
    table, k = parquet_table(name, options), WORKLOADS[name].k
    with tempfile.TemporaryDirectory() as folder:
        run_folder = Path(pipeline.run(job_config(table, k, Path(folder))).folder)
        command: list[object] = ["-m", "pipeline", "predict", run_folder, table, "--out", OUT, "--quiet", "--json"]
        time_python(command, 1)  # a warm-up
        ours = time_python(command, options.repeats)
        fitted, predicted = (pq.read_table(place / "labels.parquet")["cluster"] for place in (run_folder, OUT))
    floor = peer_job("floor", table, k, options.repeats)
    differing = int((fitted.to_numpy() != predicted.to_numpy()).sum())
    return {
        "Workload": name,
        "Seconds": ours.seconds,
        "Peak MB": ours.megabytes,
        "Seconds, floor": floor.seconds,
        "Times the floor": at_most(ours.seconds / floor.seconds, 1.3),
        "Labels that differ": verdict(differing, differing == 0, "none"),
    }
