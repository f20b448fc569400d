"""Graded differences: a set of clones shifts a region's logit, with the background integrated out."""

from dataclasses import dataclass, replace

import numpy as np

from ..._types import Floats
from .background import precision
from .entries import Entries, outer

#: The prior standard deviations of a small, a middling and a large shift, in logits.
EFFECT_SD = np.array([0.4, 1.2, 3.5])


@dataclass(frozen=True)
class Contrasts:
    """What every region says of a shift in each set of clones. Arrays are regions × sets."""

    score: Floats
    information: Floats
    mimicry: Floats  #: Regions × regressors × sets: the background coefficients that best imitate the shift.

    @property
    def variance(self) -> Floats:
        """Sizes × regions × sets: the posterior variance of the shift."""
        return 1 / (self.information + EFFECT_SD[:, None, None] ** -2)

    @property
    def log_factors(self) -> Floats:
        """Sizes × regions × sets: log Bayes factors against no shift."""
        variance = self.variance
        return 0.5 * (self.score**2 * variance + np.log(variance / EFFECT_SD[:, None, None] ** 2))


class Graded:
    """A quadratic expansion of each region's log-likelihood around the background.

    An entry with score e and weight v multiplies the likelihood of a shift d by exp(d e − d² (e² + 2 v) / 6). Its
    expectation is at most one for any e of mean zero and variance v, so no skew, outlier or second mode within one
    region can pass for a clone: only regions that vary together can.
    """

    def __init__(self, residuals: Entries, design: Floats) -> None:
        self.by_region = replace(residuals, weight=(residuals.score**2 + 2 * residuals.weight) / 3)
        self.by_cell, self.design = self.by_region.transposed, design
        _, curvature = self.by_region.times(design[:, :0], outer(design, design))
        self.covariance = np.linalg.inv(precision(curvature, design))

    def contrasts(self, posterior: Floats, sets: Floats) -> Contrasts:
        """Sum up the cells for each of the clones × sets indicators."""
        score, weight = self.by_region.times(posterior, outer(self.design, posterior))
        overlap = (weight.reshape(-1, len(sets)) @ sets).reshape(len(score), self.design.shape[1], -1)
        mimicry = self.covariance @ overlap
        information = overlap[:, 0] / self.design[0, 0] - np.einsum("rps,rps->rs", overlap, mimicry)
        return Contrasts(score @ sets, np.maximum(information, 0), mimicry)

    def messages(self, contrasts: Contrasts, chances: Floats, inside: Floats) -> Floats:
        """Return cells × sets: the log-likelihood of being inside each set rather than outside it.

        ``chances`` is the posterior over `Contrasts.log_factors`, and ``inside`` each cell's present chance of being
        in each set. The last term takes a cell's own pull out of the shifts that it is compared with.
        """
        variance = contrasts.variance
        shift = contrasts.score * variance
        first, second = (chances * shift).sum(axis=0), (chances * (shift**2 + variance)).sum(axis=0)
        imitated = contrasts.mimicry * second[:, None]
        imitated[:, 0] -= 0.5 * second / self.design[0, 0]
        linear, quadratic, own = self.by_cell.times(first, imitated.reshape(len(first), -1), second - first**2)
        quadratic = np.einsum("ip,ips->is", self.design, quadratic.reshape(len(linear), self.design.shape[1], -1))
        return linear + quadratic + own * (0.5 - inside)
