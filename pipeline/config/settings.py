"""Every setting, with its default."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

MissingRule = Literal["impute", "drop", "error"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Input(Section):
    path: tuple[str, ...]
    features: Literal["auto"] | tuple[str, ...] = "auto"
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    label: str | None = None
    weight: str | None = None
    missing: MissingRule | dict[str, MissingRule | float] = "impute"
    na_values: tuple[str, ...] = ()
    format: Literal["csv", "tsv", "parquet", "feather", "jsonl", "xlsx", "npy"] | None = None
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    thousands: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None


class Split(Section):
    test_size: float = 0.0


class Scale(Section):
    method: Literal["standard", "minmax", "robust", "none"] = "standard"
    log: tuple[str, ...] = ()


class KRange(Section):
    min: int = 2
    max: int


class KMeans(Section):
    k: Literal["auto"] | int | KRange = "auto"
    metric: Literal["auto", "euclidean", "cosine"] = "auto"
    init: Literal["k-means++", "random", "previous"] | tuple[tuple[float, ...], ...] = "k-means++"
    search: Literal["auto", "none", "thorough"] = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    trace: bool = False


class Engine(Section):
    name: Literal["local", "dask", "gpu"] = "local"
    threads: Literal["auto"] | int = "auto"
    memory: Literal["auto"] | int = "auto"
    scheduler: str | None = None


class Checks(Section):
    min_rows: int | None = None
    min_cluster_share: float | None = None
    min_silhouette: float | None = None
    max_missing_share: float | None = None
    max_reassigned: float | None = None
    max_drift: float | None = None
    baseline: str | None = None


class Output(Section):
    dir: str = ""
    html: bool = True
    stable_ids: bool = True
    keep_runs: Literal["all"] | int = "all"


class Config(Section):
    input: Input
    split: Split = Split()
    scale: Scale = Scale()
    kmeans: KMeans = KMeans()
    seed: int = 0
    engine: Engine = Engine()
    checks: Checks = Checks()
    output: Output = Output()
