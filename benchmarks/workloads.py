"""Generated tables. Clusters overlap and differ in size and spread, since clean equal blobs flatter everyone."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.options import WORK, Options

BATCH_ROWS = 250_000


class Shape(NamedTuple):
    rows: int
    features: int
    k: int
    dtype: str


WORKLOADS = {
    "small": Shape(5_000, 8, 5, "float64"),
    "narrow": Shape(10_000_000, 4, 8, "float64"),
    "table": Shape(5_000_000, 16, 32, "float64"),
    "wide": Shape(1_000_000, 64, 100, "float32"),
    "vectors": Shape(200_000, 384, 512, "float32"),
    "plane": Shape(3_000_000, 2, 200, "float64"),
    "medium": Shape(2_000_000, 29, 11, "float64"),
    "broad": Shape(100_000, 1_000, 20, "float32"),
}


def batches(shape: Shape, seed: int) -> Iterator[pa.Table]:
    """An `id` column, then features that are correlated and differ in unit and offset."""
    random = np.random.default_rng(seed)
    rows, width, k, dtype = shape
    importance = np.arange(1, width + 1) ** -0.5
    centres = 2 * random.normal(size=(k, width)) * importance
    spreads = random.uniform(0.5, 1.5, size=(k, 1)) * importance
    shares = random.dirichlet(np.full(k, 1.5))
    rotation = np.linalg.qr(random.normal(size=(width, width))).Q
    units, offsets = 10 ** random.uniform(-1, 3, width), random.uniform(-500, 500, width)
    names = ["id", *(f"x{index}" for index in range(width))]
    for first in range(0, rows, BATCH_ROWS):
        ids = np.arange(first, min(rows, first + BATCH_ROWS))
        owners = random.choice(k, size=len(ids), p=shares)
        points = (centres[owners] + random.normal(size=(len(ids), width)) * spreads[owners]) @ rotation
        yield pa.table([ids, *np.ascontiguousarray((points * units + offsets).T, dtype)], names)


def cached(name: str, write: Callable[[Path], None]) -> Path:
    path = WORK / name
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        write(partial)
        partial.replace(path)
    return path


def parquet_table(name: str, options: Options) -> Path:
    shape = WORKLOADS[name]._replace(rows=options.rows(WORKLOADS[name].rows))

    def write(path: Path) -> None:
        schema = next(batches(shape._replace(rows=1), options.seed)).schema
        with pq.ParquetWriter(path, schema, use_dictionary=False) as writer:
            for batch in batches(shape, options.seed):
                writer.write_table(batch)

    return cached(f"{name}-{shape.rows}-{options.seed}.parquet", write)


def standardised_rows(name: str, rows: int, seed: int) -> np.ndarray:
    table = pa.concat_tables(batches(WORKLOADS[name]._replace(rows=rows), seed)).drop_columns("id")
    return standardise(as_matrix(table)).astype(np.float32)


def as_matrix(table: pa.Table) -> np.ndarray:
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(np.float64)


def standardise(rows: np.ndarray) -> np.ndarray:
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)
