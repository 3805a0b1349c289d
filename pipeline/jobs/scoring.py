"""Scoring new rows with a run's model, as they stream past."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.assign.labels import Labeller
from pipeline.config.settings import Config
from pipeline.engines import Chunk, Engine, Partitions
from pipeline.engines.base import TableSink
from pipeline.evaluate.drift import drift_rows
from pipeline.inputs import Source
from pipeline.jobs.alignment import for_scoring
from pipeline.kmeans.block import Totals
from pipeline.model import Model
from pipeline.prepare.encode import encode
from pipeline.prepare.reading import locating_rows, read_through, require_rows
from pipeline.prepare.sampling import RowSample, SamplePile
from pipeline.prepare.stage import Layout, stage
from pipeline.report import RunReport


class Summary(NamedTuple):
    """Of one partition."""

    rows: int
    totals: Totals
    outliers: int
    missing: Counter[str]
    sample: RowSample
    notes: tuple[str, ...]


@dataclass
class Scored:
    """A summary of the rows scored so far."""

    rows: int
    totals: Totals
    outliers: int
    missing: Counter[str]
    samples: SamplePile
    notes: list[str]

    def add(self, other: Summary) -> None:
        self.rows += other.rows
        self.totals += other.totals
        self.outliers += other.outliers
        self.missing += other.missing
        self.samples.add(other.sample)
        self.notes += other.notes


def score(
    engine: Engine, source: Source, model: Model, run: RunReport, config: Config, sink: TableSink
) -> tuple[Model, Scored]:
    """Write each row's label to the sink. The model comes back with its features spelled as this source has them."""
    model, roles = for_scoring(model, run, source, config.input)
    encoding, labeller, make_block = model.encoding, Labeller.of(model), engine.make_block
    size, seed = drift_rows(encoding.width), config.seed

    def label_all(chunks: Partitions[Chunk], layout: Layout) -> Scored:
        def label(chunk: Chunk) -> tuple[pa.Table, Summary]:
            staged = stage(chunk, layout)
            part = encode(staged, encoding, np.zeros(len(staged), bool), make_block)
            labelled = labeller.label(part)[0]
            # The number of rows is not known yet, so draw enough for the case that the input ends here.
            sample = RowSample.draw(staged, part.is_test, seed, size / (staged.first_row + len(staged)))
            missing = staged.rows_with_gaps()
            summary = Summary(len(staged), labelled.totals, len(labelled.outliers), missing, sample, chunk.notes)
            return labeller.table(part, [labelled], part.carried, split=False), summary

        scored = Scored(0, Totals.empty(model.k, encoding.width), 0, Counter(), SamplePile(size), list(source.notes))
        chunks.export(label, sink, scored.add)
        require_rows(scored.rows)
        return scored

    with locating_rows(source):
        return model, read_through(engine, source, roles, label_all, encoding.width)
