"""What follows a run, small and large, through each interface, beside pandas and scikit-learn."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pipeline
from benchmarks import pandas_job as by_hand
from benchmarks.cases import jobs
from benchmarks.fits import fastest
from benchmarks.options import Options
from benchmarks.processes import CONFIG, OUT, pandas_job, time_make, time_python
from benchmarks.tables import Row, beside, show

CASES = ("parquet", "csv", "categories", "gaps", "cosine", "one_feature", "2000_features", "k_2", "k_5000")


def run(options: Options) -> None:
    rows = (row for name in options.cases(CASES) for row in compare(name, options))
    show("After a run: seconds, and times faster than pandas and scikit-learn", rows)


def compare(name: str, options: Options) -> Iterator[Row]:
    for shape, config in jobs(name, options):
        with tempfile.TemporaryDirectory() as folder:
            table, rows, repeats = config["input"]["path"], shape.rows, options.repeats
            ours = pipeline.run(config | {"output": {"dir": folder}})
            frame, model = by_hand.read(Path(table)), Path(folder, "model.pickle")
            theirs = by_hand.save_model(frame, config, model)
            CONFIG.write_text(json.dumps(config))

            predict = time_python(["-m", "pipeline", "predict", folder, table, "--out", OUT, "--quiet"], repeats)
            by_make = time_make("predict", repeats, RUN=folder, INPUT=table, OUT=str(OUT))
            inspect = time_python(["-m", "pipeline", "inspect", folder], repeats)
            their_predict = pandas_job("predict", CONFIG, model, repeats=repeats).seconds
            their_inspect = pandas_job("inspect", CONFIG, Path(ours.folder), repeats=repeats).seconds
            in_memory = (fastest(repeats, call, frame).seconds for call in (ours.predict, theirs.predict))
            yield {
                "Case": name,
                "Shape": f"{rows:,} x {shape.features}",
                "make predict": beside(by_make, their_predict, rows),
                "predict": beside(predict.seconds, their_predict, rows),
                "Run.predict": beside(*in_memory, rows),
                "inspect": beside(inspect.seconds, their_inspect, rows),
            }
