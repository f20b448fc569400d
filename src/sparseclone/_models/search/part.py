"""The mixture on the cells of a few clones, with all else held."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import gammaln, logit

from ..._utils.types import Bools, Floats, Ints
from .mixture import BEYOND_DOUBT, Fit, Mixture, log_prior_of_number
from .residuals import Residuals
from .status import weigh_outside

#: The most cells that the rest of the data count for, in a part's share of doublets and outliers.
_MAX_IMAGINED = 50


class Part(Mixture):
    """The mixture of some clones' cells, under the prior of the whole."""

    precision = 0.02

    def __init__(self, whole: Mixture, fit: Fit, cells: Ints, clones: Sequence[int]) -> None:
        pairs = zip(whole.likelihoods, fit.states, strict=True)
        super().__init__([likelihood.restrict(state, cells, np.array(clones, int)) for likelihood, state in pairs])
        self.n_other_clones, self.n_cells = fit.n_clones - len(clones), int(fit.inside.sum())
        #: Each cell's log-likelihood as a doublet or an outlier.
        self.outside: Floats | None = None
        #: The prior of the share of such cells here, as imagined cells in clones and outside them.
        self.imagined = np.ones(2)

    def log_prior(self, sizes: Floats) -> float:
        """Return the log prior of dividing these cells so, beside the other clones."""
        own = gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1)
        return own + log_prior_of_number(self.n_other_clones + len(sizes), self.n_cells)

    def step(self, states: Sequence[Any], posterior: Floats, inside: Bools, last: Fit | None = None) -> Fit:
        """Score a posterior, and find the next, with the cells' status."""
        fit = super().step(states, posterior, inside, last)
        if self.outside is None:
            return fit
        misfit, gain = weigh_outside(self.outside - fit.marginal, self.covered, self.imagined)
        pace = np.inf if last is None else fit.plain_score + gain - last.score
        return replace(fit, inside=self.covered & (misfit <= 0), status_gain=gain, gain=pace)

    def one_clone(self, fit: Fit, cells: Ints) -> Fit:
        """Fit one clone to the cells that are in the whole fit's, and from now on let the others join."""
        assert fit.status is not None
        whole, share = self.settle(self.start(fit.inside[cells] & self.covered)), fit.status.share_outside
        # An outlier may be much like the clone as it is, so cells that could leave would keep a free copy of it.
        self.outside = whole.marginal + np.where(
            fit.inside[cells], -BEYOND_DOUBT, fit.status.misfit[cells] - logit(share)
        )
        n_imagined = min(len(fit.labels) - len(cells), _MAX_IMAGINED)
        self.imagined = n_imagined * np.array([1 - share, share]) + [1, 0.1]
        return replace(whole, status_gain=weigh_outside(self.outside - whole.marginal, self.covered, self.imagined)[1])

    def residuals(self, whole: Fit) -> list[Residuals]:
        """List the blocks of residuals of all likelihoods."""
        pairs = zip(self.likelihoods, whole.states, strict=True)
        return [block for likelihood, state in pairs for block in likelihood.residuals(state) if block.n_entries]
