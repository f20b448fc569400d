"""Tell a clone from cells that happen to have the same gain or loss of their own.

In an unstable genome every chromosome is lost or gained in a few cells. Gaussian noise would make a clone of each
such group.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..._utils.types import Floats, Ints
from .segments import Segments

#: A segment is taken to be changed in at least this share of single cells.
_LEAST_RATE = 0.002


class Recurrence:
    """The test of a group's gains and losses against the rate at which single cells have their own."""

    def __init__(self, segments: Segments, levels: Floats) -> None:
        self.segments, self.levels = segments, levels
        self.threshold = np.maximum(3 * np.sqrt(np.outer(segments.white, 1 / segments.size)), segments.least_event)

    def rates(self, means: Floats, labels: Ints) -> Callable[[float], float]:
        """Return the share of cells that depart from their clone at a typical place, by the least departure."""
        departures = np.abs(self.levels - means[labels])
        departures *= departures > self.threshold

        @cache
        def rate(least: float) -> float:
            shares = (departures > least).mean(axis=0)
            return max(np.quantile(shares, 0.5, weights=self.segments.size, method="inverted_cdf"), _LEAST_RATE)

        return rate

    def beyond_chance(
        self, difference: Floats, members: Floats, n_others: float, rate: Callable[[float], float]
    ) -> bool:
        """Tell whether more cells share this difference from ``n_others`` than chance would bring together.

        ``members`` is each cell's share in the group. They count only if they show its largest change themselves, as
        a group can also gather the cells of two unrelated events.
        """
        if self.segments.size @ (np.abs(difference) >= self.segments.least_event) < self.segments.least_extent:
            return False
        changes = np.zeros(self.segments.chrom.max() + 1)
        np.maximum.at(changes, self.segments.chrom, np.abs(difference))
        n_events = max((np.minimum(changes, 1) ** 2).sum(), 1)
        # Only departures nearly as large as the group's own could have made it.
        chance = rate(round(0.7 * min(changes.max(), 1), 1))
        log_expected = np.log(members.sum() + n_others + 1e-9) + n_events * np.log(chance)
        largest = np.abs(difference).argmax()
        mean = members @ self.levels[:, largest] / (members.sum() + 1e-9)
        shows = (self.levels[:, largest] - mean) / difference[largest] > -0.5
        followers = max(members @ shows - 1, 1e-9)
        log_excess = np.log(followers) - log_expected
        surprise = followers * (log_excess - 1) + np.exp(log_expected)
        return bool(log_excess > 0 and surprise > n_events * np.log(2 * len(difference)))
