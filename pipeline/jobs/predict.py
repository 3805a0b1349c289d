"""Scoring new rows with a run's model, as they stream past."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.assign.labels import Labeller
from pipeline.config import LoadedConfig
from pipeline.config.settings import Input
from pipeline.engines import Chunk, Engine, Partitions, open_engine
from pipeline.engines.base import TableSink
from pipeline.engines.machine import peak_memory_bytes
from pipeline.evaluate.checks import run_checks
from pipeline.evaluate.drift import drift_rows, measure_drift, missing_shares
from pipeline.evaluate.sampled import sample_drift, sample_silhouette
from pipeline.file_names import REPORT
from pipeline.inputs import Source, open_source
from pipeline.jobs.lineage import find_baseline
from pipeline.jobs.provenance import input_summary, versions
from pipeline.jobs.scoring import for_scoring
from pipeline.jobs.stages import Stages
from pipeline.kmeans.block import Totals
from pipeline.model import Model
from pipeline.prepare.encode import encode
from pipeline.prepare.reading import locating_rows, read_through, require_rows
from pipeline.prepare.sampling import RowSample, SamplePile
from pipeline.prepare.stage import Layout, stage
from pipeline.publish.stored import read_model
from pipeline.publish.tables import LabelsFile
from pipeline.report import FORMAT_VERSION, PredictionReport, RunReport, ScoredCluster, ScoredRows, to_json
from pipeline.store import Folder, PredictionStore
from pipeline.text import listed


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
    engine: Engine, source: Source, model: Model, run: RunReport, given: Input, sink: TableSink
) -> tuple[Model, Scored]:
    """Write each row's label to the sink. The model comes back with its features spelled as this source has them."""
    model, roles = for_scoring(model, run, source, given)
    encoding, labeller, make_block = model.encoding, Labeller.of(model), engine.make_block
    size = drift_rows(encoding.width)

    def label_all(chunks: Partitions[Chunk], layout: Layout) -> Scored:
        def label(chunk: Chunk) -> tuple[pa.Table, Summary]:
            staged = stage(chunk, layout)
            part = encode(staged, encoding, np.zeros(len(staged), bool), make_block)
            labelled = labeller.label(part)[0]
            # The number of rows is not known yet, so draw enough for the case that the input ends here.
            sample = RowSample.draw(staged, part.is_test, 0, size / (staged.first_row + len(staged)))
            missing = staged.rows_with_gaps()
            summary = Summary(len(staged), labelled.totals, len(labelled.outliers), missing, sample, chunk.notes)
            return labeller.table(part, [labelled], part.carried, split=False), summary

        scored = Scored(0, Totals.empty(model.k, encoding.width), 0, Counter(), SamplePile(size), list(source.notes))
        chunks.export(label, sink, scored.add)
        require_rows(scored.rows)
        return scored

    with locating_rows(source):
        return model, read_through(engine, source, roles, given, label_all, encoding.width)


def predict(folder: Folder, run: RunReport, settings: LoadedConfig, out: str) -> tuple[PredictionReport, Folder]:
    config, store, stages = settings.config, PredictionStore(out), Stages("assign")
    model = read_model(folder)
    baseline = read_model(pinned) if (pinned := find_baseline(config)) else None
    with settings.locating(), store.draft() as draft, open_engine(config.engine) as engine:
        source = open_source(config.input)
        with stages("assign", f"Labelling every row with one of {model.k:,} clusters"):
            model, scored = score(engine, source, model, run, config.input, LabelsFile(draft))
        report = _report(draft.run_id, settings, source, model, baseline, scored, stages)
        draft.write(REPORT, to_json(report))
        return report, store.publish(draft, passed=report["status"] == "passed")


def _report(
    run_id: str,
    settings: LoadedConfig,
    source: Source,
    model: Model,
    baseline: Model | None,
    scored: Scored,
    stages: Stages,
) -> PredictionReport:
    sizes, limits = scored.totals.counts, settings.config.checks
    kept, sample = int(sizes.sum()), scored.samples.joined()
    missing = missing_shares(scored.missing, model.encoding.names, scored.rows)
    empty = [name for name, share in missing.items() if share == 1]
    if baseline:
        drift = sample_drift(baseline, sample, missing)
    else:
        drift = measure_drift(model, sample.staged, sizes, scored.outliers / max(kept, 1), missing)
    silhouette = None
    if limits.min_silhouette is not None:
        silhouette = sample_silhouette(sample, Labeller.of(model).label(sample.encoded(model.encoding))[0], kept)
    checks = run_checks(limits, sizes, silhouette, missing, None, drift)
    return PredictionReport(
        format_version=FORMAT_VERSION,
        kind="prediction",
        status="passed" if all(check["passed"] for check in checks) else "failed_checks",
        run_id=run_id,
        model_run=model.fitted.run_id,
        warnings=[f"No row has a value for {listed(empty)}."] if empty else [],
        checks=checks,
        config=settings.public,
        versions=versions(),
        input=input_summary(source, scored.notes),
        rows=ScoredRows(total=scored.rows, dropped=scored.rows - kept),
        features=model.encoding.names,
        k=model.k,
        inertia=scored.totals.inertia * model.encoding.inertia_unit,
        clusters=[
            ScoredCluster(cluster=cluster, name=name, size=size, share=size / max(kept, 1))
            for cluster, (name, size) in enumerate(zip(model.fitted.class_names, sizes.tolist(), strict=True))
        ],
        drift=drift,
        seconds=stages.seconds(),
        peak_memory_bytes=peak_memory_bytes(),
    )
