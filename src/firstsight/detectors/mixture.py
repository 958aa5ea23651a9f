"""Mixtures of Gaussians: each kind of baseline row has its own relations between the columns."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from threadpoolctl import threadpool_limits

from firstsight.detectors.base import Arrays, Detector, Search, Settings
from firstsight.features.rows import Lesson, Rows
from firstsight.features.scaling import Scaler
from firstsight.maths.tails import Floats

FLAG = 1.5
"""The size of a category or a gap, in standard deviations."""
SAMPLE, WIDEST = 8000, 56
"""The most rows and columns of one view."""
FEWEST = 6
"""A smaller cluster is dissolved, so that a few odd rows cannot vouch for their like."""
POOLED = 5
"""A cluster's covariance leans on that of all clusters, as if by so many rows."""
TRIED = 4
"""A row is measured against this many clusters, those with the nearest centres."""
ROUNDS, BLOCK = 3, 16_384


class MixtureSettings(Settings):
    views: PositiveInt = 6
    """Mixtures, each on its own sample of rows and columns. A wide table gets more."""
    clusters: Annotated[PositiveInt, Search(4, 128, log=True)] = 32
    """The views have half, all and twice this many in turn."""
    column_share: Annotated[float, Field(gt=0, le=1), Search(0.3, 1)] = 0.7
    floor: Annotated[PositiveFloat, Search(1e-3, 0.1, log=True)] = 0.01
    """Added to every variance."""


class View(NamedTuple):
    columns: NDArray[np.intp]
    centres: Floats
    precisions: Floats
    costs: Floats
    """Of belonging to each cluster: small and wide ones cost more."""

    def fits(self, x: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
        """Each row's likeliest cluster, its least squared Mahalanobis distance, and how far each
        cell is from what the row's other cells predict, in standard deviations."""
        apart = _apart(x, self.centres)
        near = apart <= np.sort(apart, 1)[:, :TRIED][:, -1:]
        cluster, residuals = np.zeros(len(x), np.intp), np.empty_like(x)
        best, least = np.full((2, len(x)), np.inf)
        for at, precision in enumerate(self.precisions):
            chosen = np.flatnonzero(near[:, at])
            offsets = x[chosen] - self.centres[at]
            pulls = offsets @ precision
            distance = np.einsum("ij,ij->i", pulls, offsets)
            least[chosen] = np.minimum(least[chosen], distance)
            better = (cost := distance / 2 + self.costs[at]) < best[chosen]
            won = chosen[better]
            best[won], cluster[won] = cost[better], at
            residuals[won] = pulls[better] / np.sqrt(precision.diagonal())
        return cluster, least, residuals


class Mixture(Detector[MixtureSettings]):
    """One broken relation raises the distance; many small ones raise the sum of residuals."""

    settings_type = MixtureSettings
    least_step = 0.2

    def fit(self, lesson: Lesson, seed: int) -> None:
        settings, random = self.settings, np.random.default_rng(seed)
        self._scaler = Scaler.fit(normal := lesson.normal, "unit")
        total = self._scaler(normal[:1]).shape[1]
        width = min(int(np.ceil(settings.column_share * total)), WIDEST)
        self._views: list[View] = []
        uses = np.zeros(total)
        while len(self._views) < settings.views or not uses.all():
            columns = np.sort(np.argsort(uses + 2 * random.random(total))[:width])
            uses[columns] += 1
            x = self._scaler(normal[random.permutation(len(normal))[:SAMPLE]], FLAG)
            clusters = np.ceil(settings.clusters * 2.0 ** (len(self._views) % 3 - 1))
            count = int(np.clip(len(x) // FEWEST, 1, clusters))
            with threadpool_limits(1, "blas"):  # small products lose more to threads than they gain
                view = _view(x[:, columns].astype(float), columns, count, settings.floor)
            self._views.append(view)

    def score(self, rows: Rows) -> Floats:
        scores = np.zeros(len(rows))
        for low in range(0, len(rows), BLOCK):
            # Double precision, because rounding in a matrix product depends on the batch's size.
            x = self._scaler(rows[low : low + BLOCK], FLAG).astype(float)
            for view in self._views:
                _, distance, residuals = view.fits(x.take(view.columns, 1))
                spread = np.log1p(np.square(residuals)).sum(1)
                scores[low : low + BLOCK] += np.log1p(distance) + np.log1p(spread)
        return scores / (2 * len(self._views))

    def arrays(self) -> Arrays:
        return self._scaler.arrays() | {
            f"{name}.{at}": part
            for at, view in enumerate(self._views)
            for name, part in view._asdict().items()
        }

    def restore(self, arrays: Arrays) -> None:
        self._scaler = Scaler.restore(arrays)
        count = sum(name.startswith("centres.") for name in arrays)
        self._views = [View(*(arrays[f"{n}.{at}"] for n in View._fields)) for at in range(count)]


def _view(x: Floats, columns: NDArray[np.intp], count: int, floor: float) -> View:
    """A few rounds of hard expectation-maximisation, from the first of the shuffled rows."""
    view = _estimated(x, _apart(x, x[:count]).argmin(1), columns, floor)
    for _ in range(ROUNDS - 1):
        view = _estimated(x, view.fits(x)[0], columns, floor)
    return view


def _estimated(x: Floats, cluster: NDArray[Any], columns: NDArray[np.intp], floor: float) -> View:
    sizes = np.bincount(cluster)
    kept = np.flatnonzero(sizes >= min(FEWEST, sizes.max()))
    groups, sizes = [x[cluster == at] for at in kept], sizes[kept]
    centres = np.array([group.mean(0) for group in groups])
    scatter = np.array([(g - c).T @ (g - c) for g, c in zip(groups, centres, strict=True)])
    pooled = scatter.sum(0) / sizes.sum()
    covariances = (scatter + POOLED * pooled) / (sizes + POOLED)[:, None, None]
    covariances += floor * np.eye(x.shape[1])
    costs = np.linalg.slogdet(covariances)[1] / 2 - np.log(sizes)
    return View(columns, centres, np.linalg.inv(covariances), costs)


def _apart(x: Floats, centres: Floats) -> Floats:
    """Squared distances, but for a constant per row."""
    apart: Floats = np.square(centres).sum(1) - 2 * x @ centres.T
    return apart
