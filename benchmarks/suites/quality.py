"""How good the clusters are, on public sets whose answer is known. All are clustered unscaled."""

import csv
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin

import pipeline
from benchmarks.fits import TRUE_K, inertia, read_set, timed
from benchmarks.options import Options
from benchmarks.tables import Row, at_least, at_most, percent_above, show

PROVEN = ("iris", "ruspini")  # their best known inertias are optima
ROUNDING = 1e-4  # percent: the optima are listed to nine digits


class Case(NamedTuple):
    name: str
    rows: np.ndarray
    k: int
    best: float


class Score(NamedTuple):
    gaps: list[float]  # percent above the best known inertia, for each seed
    seconds: float

    @property
    def mean_gap(self) -> float:
        return fmean(max(gap, 0) for gap in self.gaps)


def ours(rows: np.ndarray, k: int, seed: int, search: str = "auto") -> Any:
    return pipeline.KMeans(k, search=search, random_state=seed).fit(rows)


def breathing(rows: np.ndarray, k: int, seed: int) -> Any:
    np.random.seed(seed)  # bkmeans draws from NumPy's global generator as well
    model = import_module("bkmeans").BKMeans(n_clusters=k, random_state=seed)
    model.fit(rows)
    return model


def run(options: Options) -> None:
    if not options.has_data("quality"):
        return
    cases = list(best_known(options))
    show("True clusters", (true_clusters(name, options) for name in options.cases(TRUE_K)))
    show("Known optima", (optimum(case, options) for case in cases if case.name in PROVEN))
    show("Gap to the best known", gaps([case for case in cases if case.name not in PROVEN], options))
    show("search: thorough", (thorough(case, options) for case in cases))


def best_known(options: Options) -> Iterator[Case]:
    folder = options.data / "quality"
    for entry in csv.DictReader((folder / "best_known.csv").read_text().splitlines()):
        if options.cases([entry["set"]]):
            rows, _ = read_set(folder / f"{entry['set']}.parquet")
            yield Case(entry["set"], rows, int(entry["k"]), float(entry["best_known_inertia"]))


def true_clusters(name: str, options: Options) -> Row:
    rows, classes = read_set(options.data / "quality" / f"{name}.parquet")
    truth = np.array([rows[classes == label].mean(axis=0) for label in np.unique(classes)])
    seeds = options.seeds(20)
    found = sum(is_one_to_one(ours(rows, len(truth), seed).cluster_centers_, truth) for seed in seeds)
    return {"Set": name, "k": len(truth), "Seeds that found them": at_least(found, len(seeds))}


def is_one_to_one(centroids: np.ndarray, truth: np.ndarray) -> bool:
    """A centroid index of 0: every centroid is some true mean's nearest, and the other way round."""
    both_ways = (pairwise_distances_argmin(centroids, truth), pairwise_distances_argmin(truth, centroids))
    return all(len(set(nearest)) == len(truth) for nearest in both_ways)


def score(fit: Callable[..., Any], case: Case, seeds: range) -> Score:
    fits = [timed(fit, case.rows, case.k, seed) for seed in seeds]
    percents = [percent_above(inertia(case.rows, result.centroids), case.best) for result in fits]
    return Score(percents, sum(result.seconds for result in fits))


def optimum(case: Case, options: Options) -> Row:
    percents = score(ours, case, options.seeds(5)).gaps
    reached = at_least(sum(gap <= ROUNDING for gap in percents), len(percents))
    return {"Set": case.name, "k": case.k, "Seeds that reached it": reached, "Worst gap %": round(max(percents), 4)}


def gaps(cases: list[Case], options: Options) -> Iterator[Row]:
    fits = {"ours": ours} | dict.fromkeys(options.rivals("bkmeans"), breathing)
    scores: dict[str, list[Score]] = {who: [] for who in fits}
    for case in cases:
        row: Row = {"Set": case.name, "k": case.k}
        for who, fit in fits.items():
            fit(case.rows, case.k, 0)  # a warm-up
            scores[who].append(result := score(fit, case, options.seeds(5)))
            row |= {f"Gap %, {who}": result.mean_gap, f"Seconds, {who}": result.seconds}
        yield row
    if cases:
        yield overall(scores)


def overall(scores: dict[str, list[Score]]) -> Row:
    gap = {who: fmean(result.mean_gap for result in results) for who, results in scores.items()}
    seconds = {who: sum(result.seconds for result in results) for who, results in scores.items()}
    row: Row = {"Set": "mean gap, total time", "k": None}
    for who in scores:
        row |= {f"Gap %, {who}": gap[who], f"Seconds, {who}": seconds[who]}
    if "bkmeans" in scores:
        row["Gap %, ours"] = at_most(gap["ours"], gap["bkmeans"] / 2)
        row["Seconds, ours"] = at_most(seconds["ours"], seconds["bkmeans"] / 2)
    return row


def thorough(case: Case, options: Options) -> Row:
    [gap], seconds = score(partial(ours, search="thorough"), case, options.seeds(1))
    return {"Set": case.name, "k": case.k, "Gap %": at_most(round(gap, 4), 0.1), "Seconds": seconds}
