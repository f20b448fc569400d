"""One variational Bayes fit of Epiclomal's mixture.

The basic model is the region model with one region, and the bulk prior is the region model with one region per CpG.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import digamma, entr, gammaln

from ...._utils.types import Floats, Ints
from ...core.labels import one_hot
from .runs import Runs, methylated_sums, update_epigenotypes

ERROR_PRIOR = ((99.0, 1.0), (1.0, 99.0))


@dataclass(frozen=True)
class Model:
    """The packed calls, the Dirichlet priors and the stopping rule."""

    runs: Runs
    #: True state × call (γ).
    error_prior: Floats = field(default_factory=lambda: np.array(ERROR_PRIOR))
    #: α, the same for every cluster.
    prevalence_prior: float = 1.0
    #: Unmethylated and methylated (β): 2 × 1, or 2 × regions.
    mean_prior: Floats = field(default_factory=lambda: np.ones((2, 1)))
    shared_means: bool = False
    tol: float = 1e-4
    max_iter: int = 1_000


@dataclass(frozen=True)
class EpiclomalFit:
    """The variational posterior. Clusters may be empty."""

    #: Clusters × cells.
    posterior: Floats
    #: Clusters × patterns: the chance of methylation.
    epigenotypes: Floats
    #: The Dirichlet parameters of the error rates, the prevalences and the region means (2 × clusters × regions).
    errors: Floats
    prevalences: Floats
    means: Floats
    elbo: Floats
    dic: float
    converged: bool

    @property
    def labels(self) -> Ints:
        """The likeliest cluster of each cell."""
        return self.posterior.argmax(axis=0)


def _expected_log(counts: Floats) -> Floats:
    return digamma(counts) - digamma(counts.sum(axis=-1, keepdims=True))


def _log_beta(counts: Floats) -> float:
    return gammaln(counts).sum() - gammaln(counts.sum(axis=-1)).sum()


def _confusion(posterior: Floats, methylated: Floats, totals: Floats) -> Floats:
    """Count calls by true state × call."""
    high = np.einsum("kn,knt->t", posterior, methylated)
    return np.array([totals - high, high])


def fit(model: Model, labels: Ints, n_clusters: int, *, reassign: bool = True) -> EpiclomalFit:
    """Iterate from a partition, in which -1 is a cell that has no cluster yet. Without ``reassign`` it is kept."""
    runs, n_regions = model.runs, len(model.runs.region_sizes)
    arrays = runs.indptr, runs.bounds, runs.region, runs.weight
    posterior = np.ascontiguousarray(one_hot(labels, n_clusters).T)
    epigenotypes = np.empty((n_clusters, len(runs.weight)))
    prevalence_prior = np.full(n_clusters, model.prevalence_prior)

    n_means = 1 if model.shared_means else n_clusters
    mean_prior = np.broadcast_to(model.mean_prior, (2, n_regions))
    draws = runs.region_sizes * (n_clusters // n_means)
    # The terms of the bound that no update changes.
    constant = -n_means * (_log_beta(mean_prior.T) + gammaln(mean_prior.sum(axis=0) + draws).sum())
    constant -= _log_beta(model.error_prior) + _log_beta(prevalence_prior)

    means, log_errors = mean_prior[:, None], _expected_log(model.error_prior)
    region_log_odds = np.empty((n_clusters, n_regions))
    totals = np.einsum("kn,nt->t", posterior, runs.n_calls)
    elbo: list[float] = []
    converged = False
    while not converged and len(elbo) < model.max_iter:
        region_log_odds[:] = digamma(means[1]) - digamma(means[0])
        entropy = update_epigenotypes(*arrays, posterior, log_errors[1] - log_errors[0], region_log_odds, epigenotypes)
        methylated, by_region = methylated_sums(*arrays, epigenotypes, n_regions)
        prevalences = prevalence_prior + posterior.sum(axis=1)
        if model.shared_means:
            by_region = by_region.sum(axis=0, keepdims=True)
        means = mean_prior[:, None] + np.array([np.maximum(draws - by_region, 0), by_region])
        confusion = _confusion(posterior, methylated, totals)
        errors = model.error_prior + np.maximum(confusion, 0)
        log_errors, log_prevalences = _expected_log(errors), _expected_log(prevalences)
        if reassign:
            gain = log_errors[1] - log_errors[0]
            posterior = methylated[..., 0] * gain[0] + methylated[..., 1] * gain[1] + log_prevalences[:, None]
            posterior = np.exp(posterior - posterior.max(axis=0))
            posterior /= posterior.sum(axis=0)
            totals = runs.n_calls.sum(axis=0)
            confusion = _confusion(posterior, methylated, totals)
        elbo.append(
            constant
            + entropy
            + entr(posterior).sum()
            + gammaln(means).sum()
            + _log_beta(errors)
            + ((model.error_prior + confusion - errors) * log_errors).sum()
            + _log_beta(prevalences)
            + ((prevalence_prior + posterior.sum(axis=1) - prevalences) * log_prevalences).sum()
        )
        converged = len(elbo) > 1 and abs(elbo[-1] - elbo[-2]) < model.tol * abs(elbo[-1])

    methylated, _ = methylated_sums(*arrays, (epigenotypes > 0.5).astype(float), n_regions)
    likeliest = _confusion(one_hot(posterior.argmax(axis=0), n_clusters).T * posterior.any(axis=0), methylated, totals)
    at_mode = (likeliest * np.log(errors / errors.sum(axis=1, keepdims=True))).sum()
    dic = 2 * at_mode - 4 * (confusion * log_errors).sum()
    means = np.broadcast_to(means, (2, n_clusters, n_regions))
    return EpiclomalFit(
        posterior, epigenotypes, errors, prevalences, means, np.array(elbo), float(dic), bool(converged)
    )
