"""What reading text costs: a clean file against pyarrow and pandas, and untidy ones against the clean one."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.fits import fastest
from benchmarks.options import Options
from benchmarks.processes import Outcome, job_config, peer_job, warm_job
from benchmarks.tables import Row, at_least, at_most, show
from benchmarks.workloads import WORKLOADS, batches, cached

SHAPE = WORKLOADS["table"]._replace(rows=6_700_000)  # 1 GB, at four decimals
STYLES = ("decimal_commas", "categoricals", "gaps")
CATEGORICAL = ["x0", "x1"]
WORDS = np.array(["north", "south", "east", "west", "central", "overseas"])
DECIMAL_COMMAS = bytes.maketrans(b",.", b";,")


def run(options: Options) -> None:
    styles = options.cases(STYLES)
    if not styles and not options.cases(["clean"]):
        return
    file = csv_file("clean", options)
    clean = warm_job(job_config(file, SHAPE.k), options.repeats)
    if options.cases(["clean"]):
        show(f"A clean file of {file.stat().st_size / 1e6:,.0f} MB", against_peers(file, clean, options))
    show("The whole job on the same rows, saved otherwise", (against_clean(style, clean, options) for style in styles))


def against_peers(file: Path, ours: Outcome, options: Options) -> Iterator[Row]:
    def line(what: str, peer: str, mine: float, theirs: float, result: str) -> Row:
        return {"File": "clean", "What": what, "Seconds": mine, "Peer": peer, "Its seconds": theirs, "Ratio": result}

    load = ours.report["seconds"]["open"] + ours.report["seconds"]["load"]
    arrow = fastest(options.repeats, lambda: pyarrow.csv.read_csv(file).num_rows).seconds
    yield line("loading, ours/theirs", "pyarrow.csv.read_csv", load, arrow, at_most(load / arrow, 1.3))
    if options.rivals("sklearn"):
        usual = peer_job("sklearn", file, SHAPE.k, options.repeats).seconds
        yield line("job, times faster", "pandas and sklearn", ours.seconds, usual, at_least(usual / ours.seconds, 3))


def against_clean(style: str, clean: Outcome, options: Options) -> Row:
    categorical = CATEGORICAL if style == "categoricals" else []
    ours = warm_job(job_config(csv_file(style, options), SHAPE.k, categorical=categorical), options.repeats)
    return {"File": style, "Seconds": ours.seconds, "Times the clean one": at_most(ours.seconds / clean.seconds, 2)}


def csv_file(style: str, options: Options) -> Path:
    shape = SHAPE._replace(rows=options.rows(SHAPE.rows))

    def write(path: Path) -> None:
        random = np.random.default_rng(options.seed)
        with path.open("wb") as stream:
            for number, batch in enumerate(batches(shape, options.seed)):
                columns = {name: restyle(name, batch[name].to_numpy(), style, random) for name in batch.column_names}
                buffer = pa.BufferOutputStream()
                layout = pyarrow.csv.WriteOptions(include_header=number == 0, quoting_style="none")
                pyarrow.csv.write_csv(pa.table(columns), buffer, layout)
                text = buffer.getvalue().to_pybytes()
                stream.write(text.translate(DECIMAL_COMMAS) if style == "decimal_commas" else text)

    return cached(f"{style}-{shape.rows}-{options.seed}.csv", write)


def restyle(name: str, values: np.ndarray, style: str, random: np.random.Generator) -> pa.Array:
    if style == "categoricals" and name in CATEGORICAL:  # bands of the numbers, so that they follow the clusters too
        return pa.array(WORDS[values.argsort().argsort() * len(WORDS) // len(values)])
    gaps = random.random(len(values)) < 0.05 if style == "gaps" and name != "id" else None
    return pa.array(values.round(4), mask=gaps)
