"""Getting out of local optima: add centroids where the error is, merge the cheapest pairs, keep what is better."""

from itertools import islice

import numpy as np

from pipeline.arrays import Floats
from pipeline.kernels.centroids import merge_cheapest
from pipeline.kernels.hartigan import move_rows
from pipeline.kernels.rows import padded
from pipeline.kmeans import seeding
from pipeline.kmeans.lloyd import Solution, iterate, solution_at
from pipeline.kmeans.sample import Sample, pass_work

CALL_WORK = 100_000  # what Python spends on each pass, however few the rows
STRIDE = 1.7
PATIENCE = 150  # breaths in a row that may fail before a search gives up
SMALL_CLUSTER = 300  # rows; in larger clusters one row hardly moves the mean, so Hartigan's moves add nothing


class Search:
    """A search on one sample. It counts its work as it goes."""

    def __init__(self, sample: Sample, rng: np.random.Generator) -> None:
        self.sample, self.rng = sample, rng
        self.work = 0.0

    def start(self, k: int) -> Solution:
        """Seed too many centroids, so that no cluster goes without, and merge them down to k."""
        seeds = seeding.plus_plus(self.sample, k + k // 2 + 1, self.rng, rounds=3)
        return self.shrink(self.descend(seeds, iterations=3), k)

    def improve(self, best: Solution, budget: float) -> Solution:
        """Breathe in and out until the budget is spent. Breaths get shallower as they fail."""
        limit, failures, depth = self.work + budget, 0, 0.2 * best.k
        while self.work < limit and failures < PATIENCE and best.inertia > 0 and best.k > 1:
            count = min(1 + int(max(depth, 6) * self.rng.random()), best.k)
            grown = self.plant(best, count) if self.rng.random() < 0.5 else self.split(best, count)
            trial = self.shrink(grown, best.k, to_beat=best.inertia)
            failures = 0 if trial.inertia < best.inertia * (1 - 1e-6) else failures + 1
            best, depth = better(best, trial), depth * (0.8 if failures else 1)
        return best

    def evolve(self, best: Solution, budget: float, generations: int) -> Solution:
        """Cross the best solution with fresh ones. Merging their union keeps the better parts of each."""
        for _ in range(generations):
            mate = self.improve(self.start(best.k), budget)
            union = solution_at(self.sample.parts, np.concatenate([best.centroids, mate.centroids]))
            best = better(best, mate, self.improve(self.shrink(union, best.k), budget))
        return best

    def plant(self, solution: Solution, count: int) -> Solution:
        self._count(solution.k)
        self._count(4 * count)
        return self._grow(solution, seeding.plant(self.sample, solution.centroids, count, self.rng))

    def split(self, solution: Solution, count: int) -> Solution:
        return self._grow(solution, seeding.split(solution.centroids, solution.totals, count, self.rng))

    def _grow(self, solution: Solution, added: Floats) -> Solution:
        return self.descend(np.concatenate([solution.centroids, added]), iterations=4)

    def shrink(self, solution: Solution, k: int, to_beat: float = np.inf) -> Solution:
        means, weights = padded(solution.totals.means(solution.centroids)), solution.totals.weights.copy()
        merge_cheapest(means, weights, solution.k - k)
        self.work += solution.k**2 * (10 + means.shape[1] / 4)
        trial = self.descend(means[weights >= 0, : self.sample.block.width], to_beat=to_beat)
        within_reach = to_beat * (1 + 0.003 + 1.2 * k / len(self.sample))  # Polishing gains more in smaller clusters.
        return self.polish(trial) if trial.inertia < within_reach else trial

    def descend(self, start: Floats, iterations: int = 100, to_beat: float = np.inf) -> Solution:
        """Lloyd's iterations, cut short once they gain too little to matter or to catch up with `to_beat`."""
        self._count(len(start), pruned=False)
        solution = solution_at(self.sample.parts, start)
        for following in islice(iterate(self.sample.parts, solution, STRIDE), iterations if solution.inertia else 0):
            self._count(len(start))
            gain, solution = solution.inertia - following.inertia, following
            negligible = solution.inertia * max(0.003 / solution.k, 1e-4)
            if gain <= negligible or solution.inertia - 5 * gain > to_beat:
                break
        return solution

    def polish(self, solution: Solution) -> Solution:
        """Settle on the true means, after Hartigan's moves. On a mere sample those would only overfit."""
        block = self.sample.block
        means = solution.totals.means(solution.centroids)
        if self.sample.whole and len(block) <= SMALL_CLUSTER * solution.k:
            labels, moved = self.sample.nearest(solution.centroids)[0], padded(means)
            sweeps = move_rows(block.rows, labels, moved, solution.totals.weights.copy(), 8)
            self.work += sweeps * len(block) * (30 + block.width)
            means = moved[:, : block.width]
        self._count(solution.k)
        return better(solution, solution_at(self.sample.parts, means))

    def _count(self, k: int, *, pruned: bool = True) -> None:
        self.work += CALL_WORK + pass_work(len(self.sample), self.sample.block.width, k, pruned=pruned)


def better(*solutions: Solution) -> Solution:
    return min(solutions, key=lambda solution: solution.inertia)
