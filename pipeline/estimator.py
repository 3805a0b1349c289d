"""The pipeline's k-means for arrays, with scikit-learn's conventions and without depending on it."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from pipeline.arrays import Floats, Ints
from pipeline.config import settings
from pipeline.engines.local import BlockView, LocalPartitions
from pipeline.engines.machine import usable_cores
from pipeline.engines.threads import Threads
from pipeline.errors import InputError
from pipeline.evaluate.metrics import distances
from pipeline.kmeans.block import ALL_ONES, Block, Blocks, by_falling_size
from pipeline.kmeans.fit import Plan, Training, fit
from pipeline.kmeans.sizes import LARGEST, block_rows

ALLOWED = {
    "n_clusters": "a whole k from 1, 'auto' or a (min, max) tuple",
    "search": "'auto', 'none' or 'thorough'",
    "max_iter": "a whole number from 1",
    "tol": "at least 0 and below 1",
}


class NotFittedError(ValueError, AttributeError):
    """`fit` has not been called."""


class KMeans:
    """k-means with a search for better optima. Rows are clustered as they are: nothing is scaled or imputed.

    `n_clusters` is a number, "auto" or a (min, max) pair. `init`, `search`, `max_iter` and `tol` mean what they do in
    a config's kmeans section. A `random_state` of None is the seed 0, so results always repeat.
    """

    cluster_centers_: Floats
    labels_: Ints
    inertia_: float
    n_iter_: int
    n_features_in_: int

    def __init__(
        self,
        n_clusters: int | str | tuple[int, int] = 8,
        *,
        init: Any = "k-means++",
        search: str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_clusters, self.init, self.search = n_clusters, init, search
        self.max_iter, self.tol, self.random_state = max_iter, tol, random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        points = _as_points(X)
        plan = self._plan(points.shape[1])
        with _blocks(points, sample_weight) as blocks:
            descent = fit(Training(blocks, *points.shape), plan).descent
            centroids, totals, self.inertia_ = descent.solution
            is_given = isinstance(plan.init, np.ndarray)
            numbers = np.arange(len(centroids), dtype=np.int32) if is_given else by_falling_size(totals.counts)
            labels = blocks.map(lambda block: numbers.take(block.assign(centroids, numbers).labels))
            self.labels_ = np.concatenate(list(labels))
        self.cluster_centers_, self.n_iter_ = centroids[np.argsort(numbers)], max(len(descent.history) - 1, 1)
        self.n_features_in_ = points.shape[1]
        vars(self).pop("feature_names_in_", None)
        if (names := _column_names(X)) is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    def predict(self, X: Any) -> Ints:
        with _blocks(self._lined_up(X)) as blocks:
            return np.concatenate(list(blocks.map(lambda block: block.assign(self.cluster_centers_, once=True).labels)))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        return self.fit(X, sample_weight=sample_weight).labels_

    def transform(self, X: Any) -> Any:
        """The distance from each row to each centroid."""
        with _blocks(self._lined_up(X)) as blocks:
            table = np.concatenate(list(blocks.map(lambda block: distances(block.points(), self.cluster_centers_))))
        if getattr(self, "_sklearn_output_config", {}).get("transform") != "pandas":
            return table
        import pandas as pd

        return pd.DataFrame(table, X.index if isinstance(X, pd.DataFrame) else None, self.get_feature_names_out())

    def set_output(self, *, transform: str | None = None) -> Self:
        if transform not in (None, "default", "pandas"):
            raise ValueError(f"transform must be 'default' or 'pandas', not {transform!r}.")
        if transform:
            self._sklearn_output_config = {"transform": transform}  # scikit-learn's clone copies this name.
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia, so that higher is better."""
        with _blocks(self._lined_up(X), sample_weight) as blocks:
            return -sum(blocks.map(lambda block: block.assign(self.cluster_centers_, once=True).totals.inertia))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        self._require_fitted()
        return np.array([f"kmeans{cluster}" for cluster in range(len(self.cluster_centers_))], object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(KMeans).parameters}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"KMeans has no parameter {min(unknown)!r}. It has {', '.join(self.get_params())}.")
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        defaults = KMeans().get_params()
        changed = (
            f"{name}={value!r}" for name, value in self.get_params().items() if repr(value) != repr(defaults[name])
        )
        return f"KMeans({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # Only scikit-learn calls this.

        return Tags("clusterer", TargetTags(required=False), TransformerTags())

    def _plan(self, width: int) -> Plan:
        k: Any = self.n_clusters
        k = dict(zip(("min", "max"), k, strict=True)) if isinstance(k, tuple) else k
        start = None if isinstance(self.init, str) else _as_points(self.init).astype(float)
        options = {"k": k, "search": self.search, "max_iter": self.max_iter, "tol": self.tol}
        try:
            checked = settings.KMeans.model_validate(options)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            name = "n_clusters" if name == "k" else name
            raise ValueError(f"{name} must be {ALLOWED[name]}, not {getattr(self, name)!r}.") from None
        if start is None and self.init not in ("k-means++", "random"):
            raise ValueError(f"init must be 'k-means++', 'random' or an array of centroids, not {self.init!r}.")
        if start is not None and start.shape != (len(start) if k == "auto" else k, width):
            raise ValueError(f"init has the shape {start.shape}, but n_clusters is {k} and X has {width} features.")
        if start is not None and not (np.abs(start) <= LARGEST).all():
            raise ValueError(f"init contains NaN, infinity or a value beyond {LARGEST:g}.")
        state = self.random_state
        seed = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else int(state or 0)
        init = self.init if start is None else start
        return Plan(checked.choices, init, checked.search, checked.max_iter, checked.tol, seed)

    def _require_fitted(self) -> None:
        if not hasattr(self, "cluster_centers_"):  # Whoever has imported scikit-learn catches its error.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error("This KMeans is not fitted yet. Call fit first.")

    def _lined_up(self, X: Any) -> Floats:
        self._require_fitted()
        names = _column_names(X)
        if names is not None and hasattr(self, "feature_names_in_"):
            if absent := [name for name in self.feature_names_in_ if name not in names]:
                raise ValueError(f"X has no column {absent[0]!r}, which was seen in fit.")
            X = X[list(self.feature_names_in_)]
        points = _as_points(X)
        if points.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {points.shape[1]} features, but KMeans is expecting {self.n_features_in_} features as input."
            )
        return points


def _column_names(X: Any) -> list[str] | None:
    names = list(getattr(X, "columns", []))
    return names if names and all(isinstance(name, str) for name in names) else None


def _as_points(X: Any) -> Floats:
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported. Pass X.toarray().")
    points = np.asarray(X.astype(float).filled(np.nan) if np.ma.is_masked(X) else X)
    if points.dtype == object and hasattr(X, "iloc"):  # pandas' own missing value is no float
        points = X.to_numpy(float, na_value=np.nan)
    if np.iscomplexobj(points):
        raise ValueError("Complex data not supported.")
    if points.ndim != 2:
        raise ValueError(f"Expected rows by features, but got the shape {points.shape}. Reshape your data.")
    if not points.size:
        lacking = "feature" if len(points) else "sample"
        raise ValueError(f"Found 0 {lacking}(s) (shape={points.shape}) while a minimum of 1 is required.")
    return np.require(points, np.float32 if np.can_cast(points.dtype, np.float32) else np.float64, ["C", "A", "W"])


@contextmanager
def _blocks(points: Floats, sample_weight: Any = None) -> Iterator[Blocks]:
    weights = ALL_ONES
    if sample_weight is not None:
        weights = np.broadcast_to(np.asarray(sample_weight, float), len(points)).copy()
        if not (weights.min() >= 0 and 0 < weights.max() < LARGEST**0.5):
            raise ValueError("sample_weight must be finite, not negative, and not all zero.")
    size = block_rows(points.shape[1])
    cut = [Block.of(points[at : at + size], weights[at : at + size], at) for at in range(0, len(points), size)]
    with closing(Threads(usable_cores())) as threads:
        blocks = BlockView(LocalPartitions(threads, cut), lambda block: block, threads, spherical=False)
        if not all(
            blocks.map(
                lambda block: float(block.rows.values.min()) >= -LARGEST and float(block.rows.values.max()) <= LARGEST
            )
        ):
            raise ValueError(f"X contains NaN, infinity or a value beyond {LARGEST:g}.")
        try:
            yield blocks
        except InputError as error:
            raise ValueError(str(error).replace("kmeans.k", "n_clusters")) from None
