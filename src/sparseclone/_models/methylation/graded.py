"""Graded differences: each split shifts some regions' logits, with the background integrated out."""

from dataclasses import dataclass, replace

import numpy as np

from ..._utils.types import Bools, Floats
from .background import precision
from .entries import Entries, outer

#: The prior standard deviations of a small, a middling and a large shift, in logits.
EFFECT_SD = np.array([0.4, 1.2, 3.5])
#: The precision of an earlier split's shift, when it is taken out of a later one.
_RIDGE = 0.02
#: The prior sample size, in entries, of the belief that a cell is as noisy as the others.
_NOISE_PRIOR = 200.0
#: No cell counts as less noisy than this multiple of what the background expects.
_LEAST_NOISE = 0.85
#: A cell whose global shift is like no other's is likely degraded, and counts as this much noisier.
_STRAY_NOISE = 20.0


@dataclass(frozen=True)
class Contrasts:
    """What every region says of each split, given the background and the splits before it."""

    direction: Floats  #: Splits × clones × regions: how a unit shift moves each clone.
    projection: Floats  #: Splits × regressors × regions: the background coefficients that best fit that move.
    score: Floats  #: Splits × regions.
    information: Floats

    @property
    def variance(self) -> Floats:
        """Splits × sizes × regions: the posterior variance of the shift."""
        return 1 / (self.information[:, None] + EFFECT_SD[:, None] ** -2)

    @property
    def log_factors(self) -> Floats:
        """Splits × sizes × regions: log Bayes factors against no shift."""
        variance = self.variance
        return 0.5 * (self.score[:, None] ** 2 * variance + np.log(variance / EFFECT_SD[:, None] ** 2))

    def moments(self, chances: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the variance of each shift, given the posterior over `log_factors`."""
        variance = self.variance
        weighted = chances * variance
        first = weighted.sum(axis=1)
        mean = first * self.score
        return mean, first + (weighted * variance).sum(axis=1) * self.score**2 - mean**2


class Graded:
    """A quadratic expansion of each region's log-likelihood around the background.

    An entry with score e and weight v multiplies the likelihood of a shift d by exp(d e − d² (e² + 2 v) / 6). Its
    expectation is at most one for any e of mean zero and variance v, so no skew, outlier or second mode within one
    region can pass for a clone: only regions that vary together can.
    """

    def __init__(self, residuals: Entries, design: Floats, stray: Bools) -> None:
        self.design = design
        self.by_region = self._guarded(residuals, stray)
        self.by_cell = self.by_region.transposed
        self.covariance = np.ascontiguousarray(self._covariance(self.by_region).transpose(1, 2, 0))

    def _covariance(self, by_region: Entries) -> Floats:
        _, curvature = by_region.times(self.design[:, :0], outer(self.design, self.design))
        return np.linalg.inv(precision(curvature, self.design))

    def _guarded(self, residuals: Entries, stray: Bools) -> Entries:
        """Play down the cells that scatter more than others, and mix each entry's squared score into its weight."""
        kept = 1 - np.minimum(residuals.leverages(self.design, self._covariance(residuals)), 0.9)
        seen, expected = residuals.column_sums(residuals.score**2), residuals.column_sums(residuals.weight * kept)
        prior = _NOISE_PRIOR * expected.sum() / max(len(kept), 1) + 1e-9
        typical = (seen.sum() + prior) / (expected.sum() + prior)
        noise = np.maximum((seen + prior * typical) / (expected + prior), _LEAST_NOISE)
        noise[stray] *= _STRAY_NOISE
        weight = (1 / noise).astype(np.float32)[residuals.indices]
        score = residuals.score * weight
        weight *= 2 * residuals.weight
        weight += score**2 / kept
        weight /= 3
        return replace(residuals, score=score, weight=weight)

    def contrasts(self, posterior: Floats, splits: Bools) -> Contrasts:
        """Sum up the cells for the clones × splits indicators, each made orthogonal to those before it."""
        score, overlap = (part.T for part in self.by_region.times(posterior, outer(self.design, posterior)))
        overlap = np.ascontiguousarray(overlap).reshape(self.design.shape[1], len(splits), -1)
        weight, projector = overlap[0] / self.design[0, 0], np.einsum("pqr,qkr->pkr", self.covariance, overlap)
        direction = np.repeat(splits.T[..., None] - 0.5, score.shape[1], axis=2)
        projection = np.empty((len(direction), *overlap.shape[::2]))
        information = np.empty(direction.shape[::2])
        for number, own in enumerate(direction):
            projection[number] = np.einsum("pkr,kr->pr", projector, own)
            pull = weight * own - np.einsum("pkr,pr->kr", overlap, projection[number])
            information[number] = np.maximum(np.einsum("kr,kr->r", pull, own), 0)
            later = direction[number + 1 :]
            later -= (np.einsum("skr,kr->sr", later, pull) / (information[number] + _RIDGE))[:, None] * own
        return Contrasts(direction, projection, np.einsum("skr,kr->sr", direction, score), information)

    def messages(self, contrasts: Contrasts, mean: Floats, variance: Floats, posterior: Floats) -> Floats:
        """Return cells × clones of log-likelihoods, given the moments of the splits' shifts.

        The last term takes a cell's own pull out of the shifts that it is compared with.
        """
        direction, n_clones = contrasts.direction, posterior.shape[1]
        shift, spread = np.einsum("skr,sr->kr", direction, mean), direction * variance[:, None]
        together = np.einsum("skr,slr->klr", spread, direction)
        own = np.einsum("kkr->kr", together)
        projected = np.einsum("spr,sr->pr", contrasts.projection, mean)[:, None] * shift
        projected += np.einsum("spr,skr->pkr", contrasts.projection, spread)
        projected[0] -= 0.5 * (shift**2 + own) / self.design[0, 0]
        first, second = np.triu_indices(n_clones, 1)
        apart = own[first] + own[second] - 2 * together[first, second]
        linear, quadratic, pulls = self.by_cell.times(shift.T, np.vstack(projected).T, apart.T)
        pull = np.zeros((len(posterior), n_clones, n_clones))
        pull[:, first, second] = pull[:, second, first] = 0.5 * pulls
        quadratic = np.einsum("ip,ipk->ik", self.design, quadratic.reshape(len(linear), -1, n_clones))
        return linear + quadratic + np.einsum("ikl,il->ik", pull, posterior)
