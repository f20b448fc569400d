"""Continuous processes that act on some regions only, told apart from clones in the leading principal components.

Clones that span d components sit at about d + 1 points, up to noise. A process spreads the cells between such points.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra, minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from scipy.special import entr, ndtr, softmax

from ..._utils.types import Bools, Floats, Ints
from .components import Components

_LLOYD_STEPS, _EM_STEPS, _NEIGHBOURS = 10, (8, 40), 2
#: Log prior odds: against two clones whose cells scatter e times as far as their noise would, against two of any shape,
#: and against each group beyond d + 1 in d components.
_SCATTER_PRICE, _SHAPE_PRICE, _CROWDING_PRICE = 3.0, 10.0, 6.0
#: The log odds that two groups need, as a constant and a part for each cell of the smaller: to pass for clones, and to
#: lie so clearly apart that no process or gradient may explain their difference. They never need more than the last.
_PLAUSIBLE, _CLEAR, _MAX_ODDS = np.array([0, 0.02]), np.array([2, 0.25]), 8.0
#: The least variance of a process within the groups, over that of the noise and that of the first unused component.
_LEAST_VARIANCE, _LEAD = 3.0, 1.3
#: Groups that spread this many times as far and still lie not clearly apart are pieces of a process too.
_FAR = 4.0
#: No set of this many regions carries half of a process. Few regions that vary much are modelled one by one.
_FEW_REGIONS = 16
#: A cell may be damaged if its contrast is this many standard deviations, and logits, below the median.
_DAMAGED_SDS, _DAMAGED_LOGITS = 3.0, 0.7
#: The share of cells that may lie anywhere, as doublets and damaged cells do.
_STRAY = 0.03
#: A cell that lies this far along the way to another group, and less far aside, may be a doublet and shows no process.
_TOWARDS = 0.3
#: Whether two groups lie apart does not depend on detail this many times finer than their distance.
_DETAIL = 15
#: Groups are told apart once their variance is this many times the noise of a shallow cell, at this quantile of noise.
_AMPLE, _SHALLOW = 20.0, 0.95
#: The regions that carry this share of a component are taken to differ along it.
_CARRIED = 0.9
#: A process may bend, so regions follow it through up to this many stations, which are wider than the noise.
_STATIONS, _CELLS_PER_STATION, _RESOLVED = 24, 12, 5.0
#: The main processes have this share of the strongest one's variance.
_MAIN = 1 / 8
#: No process joins groups that lie this many times their radii apart.
_RADII = 3.0
#: A group lies beside the others if the stations leave this share of its membership unexplained.
_OVERLAP = 0.6
#: While groups are sought beside them, a station has this share of their variance, and a prior of this many cells.
_COARSE, _RIDGE = 0.02, 0.1
#: Paths lead through this many cells of a group, from each to its nearest few.
_PATH_CELLS, _PATH_NEIGHBOURS = 200, 6


class Factors(NamedTuple):
    """What the leading components hold."""

    groups: Ints  #: The cells, as far as they lie clearly apart.
    scores: Floats  #: Cells × processes, the strongest first, with mean zero in each group and variance one.
    bends: Floats  #: Cells × stations along the processes: how near each cell is, less its group's mean.
    plausible: Ints  #: Finer groups, unless a process could explain them.
    n_sure: int = 0  #: The processes that spread too far to be faint clones.


def _centres(values: Floats, groups: Ints, weight: Floats) -> Floats:
    members = (groups[:, None] == np.arange(groups.max() + 1)) * weight[:, None]
    return members.T @ values / (members.sum(axis=0)[:, None] + 1e-12)


def within(values: Floats, groups: Ints, weight: Floats) -> Floats:
    """Subtract each group's weighted mean from cells × columns."""
    return values - _centres(values, groups, weight)[groups]


def _axes(points: Floats, weight: Floats) -> Floats:
    """Return the principal axes of centred points, largest first."""
    return np.linalg.eigh((points.T * weight) @ points)[1][:, ::-1]


def _lloyd(points: Floats, weight: Floats, labels: Ints, n_steps: int) -> Ints:
    """Move the cells to their nearest centres. The clusters are numbered without holes."""
    for _ in range(n_steps):
        centres = _centres(points, labels, weight)[np.unique(labels)]
        labels, before = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1), labels
        if (labels == before).all():
            break
    return np.unique(labels, return_inverse=True)[1]


def _k_means(points: Floats, weight: Floats, n_points: int, least: float = 0, size: int = 0) -> Ints:
    """Halve the widest cluster until there are enough, or none has a variance above the ``least``."""
    labels = np.zeros(len(points), int)
    for new in range(1, n_points):
        offsets = within(points, labels, weight)
        squares = np.bincount(labels, weight * (offsets**2).sum(axis=1))
        squares *= (squares > least * points.shape[1] * (sizes := np.bincount(labels))) & (sizes >= size)
        if not squares.any():
            break
        widest = labels == squares.argmax()
        labels[widest & (offsets @ _axes(offsets[widest], weight[widest])[:, 0] > 0)] = new
        labels = _lloyd(points, weight, labels, _LLOYD_STEPS)
    return labels


def log_odds_apart(values: Floats, variance: Floats, upper: Bools) -> float:
    """Weigh two groups, of which ``upper`` is a first guess, against any unimodal distribution of the true values."""
    variance = np.maximum(variance, ((values[upper].mean() - values[~upper].mean()) / _DETAIL) ** 2)
    error, shares = np.sqrt(variance), np.column_stack([~upper, upper]).astype(float)
    stray, scatter = _STRAY / (np.ptp(values) + 4 * error.min()), 0.0
    for _ in range(_EM_STEPS[0]):
        weights = shares / (variance + scatter)[:, None] + 1e-12
        centres = values @ weights / weights.sum(axis=0)
        squares = (values[:, None] - centres) ** 2
        scatter = max((weights**2 * (squares - variance[:, None])).sum() / (weights**2).sum(), 0)
        spread = (variance + scatter)[:, None]
        joint = shares.sum(axis=0) / shares.sum() * np.exp(-squares / spread / 2) / np.sqrt(2 * np.pi * spread)
        density = (1 - _STRAY) * joint.sum(axis=1) + stray
        shares = joint / density[:, None] + 1e-9
    two_points = np.log(density).sum() - _SCATTER_PRICE * np.log1p(scatter / np.median(variance)) / 2

    # A unimodal distribution is a mixture of uniform ones that end at its mode (Khinchine). The last row has two modes.
    low, high = np.sort(centres)
    ends = np.linspace([(values + error).min(), (values - error).max()], (low + high) / 2, 7).ravel()
    ends, modes = np.append(ends, [low, high]) + 1e-4 * error.min(), np.empty((6, 1, 16))
    modes[:-1, 0], modes[-1, 0] = low + (high - low) * np.array([[-0.06, 0, 0.5, 1, 1.06]]).T, np.tile([low, high], 8)
    below_end, below_mode = (ndtr((x - values[:, None]) / error[:, None]) for x in (ends, modes[..., :2]))
    kernel = (1 - _STRAY) * (below_end - np.tile(below_mode, 8)) / (ends - modes) + stray
    mixing = np.full((len(modes), len(ends), 1), 1 / len(ends))
    for _ in range(_EM_STEPS[1]):
        mixing *= kernel.mT @ (1 / (kernel @ mixing)) / len(values)
    *one_mode, two_modes = np.log(kernel @ mixing).sum(axis=(1, 2))
    return float(max(two_points, two_modes - _SHAPE_PRICE) - max(one_mode))


def _joined(points: Floats, variance: Floats, labels: Ints, least: Floats, known: dict[bytes, float]) -> Ints:
    """Join neighbouring clusters, the least clearly parted first, until all lie apart by the ``least`` log odds."""
    weight, n_dimensions = 1 / variance.mean(axis=1), points.shape[1]
    while labels.any():
        offsets = within(points, labels, weight)
        scatter = (offsets.T * weight) @ offsets / weight.sum() + np.eye(n_dimensions) / weight.mean()
        whitening = np.linalg.cholesky(np.linalg.inv(scatter))
        labels = _lloyd(white := points @ whitening, weight, labels, 3)
        centres, odds = _centres(white, labels, weight), {}
        distance = ((centres[:, None] - centres) ** 2).sum(axis=2) + np.diag(np.full(len(centres), np.inf))
        # Neighbours are the nearest of the Gabriel graph: no other centre lies between them.
        is_near = (distance < (distance[:, None] + distance).min(axis=2)) & (distance.argsort().argsort() < _NEIGHBOURS)
        for a, b in np.argwhere(np.triu(is_near | is_near.T)):
            cells, axis = np.flatnonzero((labels == a) | (labels == b)), whitening @ (centres[b] - centres[a])
            if (key := cells.tobytes()) not in known:
                known[key] = log_odds_apart(points[cells] @ axis, variance[cells] @ axis**2 + 1e-9, labels[cells] == b)
            smaller = min((labels == a).sum(), (labels == b).sum())
            odds[a, b] = known[key] - min(least @ [1, smaller], _MAX_ODDS)
        if min(odds.values(), default=np.inf) > _CROWDING_PRICE * (len(centres) > n_dimensions + 1):
            break
        a, b = min(odds, key=odds.__getitem__)
        labels = np.unique(np.where(labels == b, a, labels), return_inverse=True)[1]
    return labels


def _processes(components: Components, weight: Floats, groups: Ints, times: float = 1) -> Floats:
    """Return the principal axes within the groups on which cells spread beyond their noise, and in many regions.

    Small groups count for more than their size, as a process may act in few cells. The squares are winsorised, so that
    a rare clone makes no process, and between several groups nor do the doublets.
    """
    axes, sizes = _axes(within(components.points, groups, weight), weight), np.bincount(groups)
    spreads, places = np.zeros((len(sizes), len(axes))), components.points @ axes
    centres = np.array([np.median(places[groups == group], axis=0) for group in range(len(sizes))])
    for group, size in enumerate(sizes):
        own, own_weight = places[groups == group] - centres[group], weight[groups == group, None]
        lengths = ((away := centres - centres[group]) ** 2).sum(axis=1) + 1e-12
        towards = own @ away.T / lengths
        aside = (own**2).sum(axis=1, keepdims=True) - towards**2 * lengths - len(axes) / own_weight
        own[((towards > _TOWARDS) & (aside < _TOWARDS**2 * lengths)).any(axis=1)] = 0
        squares = np.sort(own**2 * own_weight / own_weight.mean(), axis=0)
        spreads[group] = np.minimum(
            squares, squares[-1 - min(2 + size // (10 if len(sizes) > 1 else 50), size // 2)]
        ).mean(axis=0)
    spread = np.average(spreads, axis=0, weights=np.sqrt(sizes - 0.99))
    is_broad = np.sort((components.loadings @ axes) ** 2, axis=0)[-_FEW_REGIONS:].sum(axis=0) < 0.5
    return axes[:, is_broad & (spread > times * max(_LEAD * components.strength[-1], _LEAST_VARIANCE))]


def _groups(components: Components, cells: Bools) -> tuple[Ints, Ints]:
    """Find the plausible and the clear groups among these cells. The others join the nearest."""
    points, variance = components.points[cells], components.variance[cells]
    weight, known = 1 / variance.mean(axis=1), dict[bytes, float]()
    pieces = _k_means(points / components.strength[:-1] ** 0.5, weight, 2 * points.shape[1])
    plausible = _joined(points, variance, pieces, _PLAUSIBLE, known)

    def of_all(labels: Ints) -> Ints:
        nearest = ((components.points[:, None] - _centres(points, labels, weight)) ** 2).sum(axis=2).argmin(axis=1)
        nearest[cells] = labels
        return nearest

    return of_all(plausible), of_all(_joined(points, variance, plausible, _CLEAR, known))


def _most_groups(components: Components, choices: Bools) -> tuple[Ints, Ints]:
    return max((_groups(components, cells) for cells in choices), key=lambda found: found[1].max())


def redundant_regions(components: Components, groups: Ints, share: float) -> tuple[Floats, Bools]:
    """Return cells × components with variance one, and regions × components: where each only repeats what is known.

    Every clone pays for its own profile. So subclones would pay again for each region in which their lineage differs,
    however plain the lineage is without it. A component is read from its most telling regions, until they are ample.
    These regions, which are a ``share`` of the genome, supply that share.
    """
    points, squares = components.points, components.loadings**2
    between = (points - within(points, groups, 1 / components.variance.sum(axis=1).clip(1e-12))).var(axis=0)
    order, ahead = np.argsort(-squares, axis=0), np.empty_like(squares)
    np.put_along_axis(ahead, order, np.take_along_axis(squares, order, axis=0).cumsum(axis=0), axis=0)
    ahead -= squares
    noise = np.quantile(components.variance, _SHALLOW, axis=0)
    # Very deep reads show how a line in logits misfits the other regions, beside which a few would pass for switches.
    is_needed = (ahead * between < share * _AMPLE * noise) | (order.argsort(axis=0) < share // noise)
    is_redundant = (ahead < _CARRIED) & ~is_needed
    used = is_redundant.any(axis=0)
    is_redundant &= ~(is_needed & used).any(axis=1, keepdims=True)
    return ((points - points.mean(axis=0)) / points.std(axis=0))[:, used], is_redundant[:, used]


def _stations(places: Floats, weight: Floats, least: float = _RESOLVED) -> Floats:
    """Return cells × stations: a smooth basis for any function of the cells' places, as fine as their noise allows."""
    if not places.size:
        return places
    labels = _k_means(places, weight, _STATIONS, least, _CELLS_PER_STATION)
    squares = ((places[:, None] - _centres(places, labels, weight)) ** 2).sum(axis=2)
    reach = np.average(np.sort(squares, axis=1)[:, :2].mean(axis=1), weights=weight)
    return softmax(-squares / (2 * reach + 1e-12), axis=1)


def _connected(places: Floats, variance: Floats, groups: Ints) -> Ints:
    """Join the groups that no gap parts along the cells' own paths. Seen from the side, a bend looks like a mode."""
    joined = np.arange(groups.max() + 1)
    for a, b in combinations(np.unique(groups), 2):
        if joined[a] == joined[b]:
            continue
        sides = [np.flatnonzero(groups == group) for group in (a, b)]
        cells = np.concatenate([side[:: -(-len(side) // _PATH_CELLS)] for side in sides])
        steps, is_far = squareform(pdist(places[cells]) + 1e-6), groups[cells] == b
        is_near = steps <= np.sort(steps, axis=1)[:, min(_PATH_NEIGHBOURS, len(cells) - 1), None]
        graph = steps * (is_near | (minimum_spanning_tree(steps).toarray() > 0))
        paths = dijkstra(graph, False, [steps[:, side].sum(axis=1).argmin() for side in (~is_far, is_far)])
        least = min(_CLEAR @ [1, min(map(len, sides))], _MAX_ODDS)
        if any(log_odds_apart(distance, variance[cells], is_far) < least for distance in paths):
            joined[joined == joined[b]] = joined[a]
    return joined[groups]


def _islands(points: Floats, weight: Floats, groups: Ints) -> Ints:
    """Join the groups whose centres are closer than their own spread could explain."""
    centres = _centres(points, groups, weight)
    radius = np.sqrt(_centres((points - centres[groups]) ** 2, groups, weight).sum(axis=1))
    return connected_components(squareform(pdist(centres)) < _RADII * (radius[:, None] + radius))[1][groups]


def _both(first: Ints, second: Ints) -> Ints:
    return np.unique(first + (first.max() + 1) * second, return_inverse=True)[1]


def _regrouped(components: Components, weight: Floats, groups: Ints, choices: Bools) -> Ints:
    """Find the groups anew: those that a gap parts along the main processes, and those that show beside them."""
    points, axes = components.points, _processes(components, weight, groups)
    if not axes.size:
        return groups
    fine = _stations(points @ axes, weight)
    spread = weight @ within(points @ axes, groups, weight) ** 2
    axes = axes[:, spread > _MAIN * spread[0]]
    places, islands = points @ axes, _islands(points, weight, groups)
    along = _both(_connected(places, (components.variance @ axes**2).mean(axis=1), groups), islands)
    # Coarse stations cannot tell the clones by what little of their difference lies along the processes.
    basis = _stations(places, weight, max(_RESOLVED, _COARSE * (weight @ places**2).mean() / len(places)))
    across = points - places @ axes.T

    def unexplained(labels: Ints, values: Floats = across, basis: Floats = basis) -> Floats:
        design, values = within(basis, labels, weight), within(values, labels, weight)
        normal = (design.T * weight) @ design + _RIDGE * weight.mean() * np.eye(basis.shape[1])
        return values - design @ np.linalg.solve(normal, (design.T * weight) @ values)

    def cost(labels: Ints) -> float:
        entropy = entr(np.bincount(labels) / len(labels)).sum()
        return (weight @ unexplained(labels) ** 2).sum() / 2 + len(labels) * entropy

    axes = _axes(left := unexplained(along), weight)
    strength = np.average((left @ axes) ** 2, axis=0, weights=weight)
    if (axes := axes[:, strength > _LEAST_VARIANCE]).size:
        beside = Components(left @ axes, components.variance @ axes**2, np.append(strength[: axes.shape[1]], 1), axes)
        along = _both(along, _most_groups(beside, choices)[1])
    # The first groups stay in the running, but not one that is merely a stretch of a path.
    members, joined = np.eye(groups.max() + 1)[groups], _connected(points, components.variance.mean(axis=1), groups)
    is_beside = unexplained(np.zeros_like(groups), members, fine).var(axis=0) > _OVERLAP * members.var(axis=0)
    return min(along, _both(_both(joined, islands), (groups + 1) * is_beside[groups]), key=cost)


def find_factors(components: Components, contrast: Floats) -> Factors:
    """Find the groups, and the directions in which cells spread within them.

    Cells that have lost their ``contrast`` lie between the clones, so a gap also counts if it shows without them.
    """
    points = components.points
    if not points.size:
        return Factors(none := np.zeros(len(points), int), points, points, none)
    weight, (median, upper) = 1 / components.variance.mean(axis=1), np.quantile(contrast, [0.5, 0.84])
    is_sound = contrast >= median - max(_DAMAGED_SDS * (upper - median), _DAMAGED_LOGITS)
    choices = np.unique([np.ones(len(points), bool), is_sound], axis=0)[::-1]
    labels, groups = _most_groups(components, choices)
    if not (_processes(components, weight, labels).size or _processes(components, weight, groups, _FAR).size):
        return Factors(groups, points[:, :0], points[:, :0], labels)
    # A process may bend, so once there is one, it also explains the groups that do not lie clearly apart.
    groups = _regrouped(components, weight, groups, choices)
    places = points @ _processes(components, weight, groups)
    trust = np.minimum(weight / np.median(weight), 1)[:, None] ** 0.5
    along, bends = (trust * within(values, groups, weight) for values in (places, _stations(places, weight)))
    return Factors(
        groups,
        along / (along.std(axis=0) + 1e-12),
        bends,
        groups,
        _processes(components, weight, groups, _FAR).shape[1],
    )
