"""Simulate methylation, SNVs, copy number and RNA of the same cells."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse
from scipy.special import softmax

from .._data.keys import ALT, CHROM, COUNTS, END, METHYLATED, POS, REGION, START, TOTAL, Slots
from .._data.target import as_seed, categorical, clone_names
from .._genome.intervals import window_table
from .._modalities.registry import CN, METH, SNV
from .._utils.docs import shared_docs
from .._utils.types import Bools, Floats, Ints, Seed

MODALITIES = (METH, SNV, CN, "rna")
MAX_CELLS = 50_000

_CHROMS = [f"chr{number}" for number in range(1, 21)]
_BINS_PER_CHROM, _BIN_SIZE = 20, 5_000_000
_N_REGIONS, _REGION_CPGS, _CPG_SPACING = 200, 10, 20
_REGIONS_PER_CHANGE, _VARIANTS_PER_CHANGE, _TRUNK_VARIANTS = 8, 200, 200
_READ_ERROR, _OVERDISPERSION, _WAVE = 0.002, 0.02, 0.05


class _Scenario(NamedTuple):
    prevalences: Sequence[float]
    changes: dict[str, list[list[int]]]  #: For each modality, the clones that share each change.
    coverage: dict[str, float]  #: Reads per cell and region, variant or bin.


_DEEP = {METH: 0.5, SNV: 0.08, CN: 20}
_SCENARIOS = {
    "nested": _Scenario([0.3, 0.2, 0.3, 0.2], {CN: [[2, 3]], SNV: [[1]], METH: [[3]]}, _DEEP),
    "crossed": _Scenario([0.36, 0.24, 0.24, 0.16], {CN: [[2, 3]], SNV: [[2, 3]], METH: [[1, 3]]}, _DEEP),
    "weak": _Scenario([0.4, 0.33, 0.27], {name: [[1], [2]] for name in _DEEP}, {METH: 0.1, SNV: 0.012, CN: 0.45}),
}


class _Draw(NamedTuple):
    layers: dict[str, Ints]
    var: pd.DataFrame
    profile: Floats  #: Clones × features.
    log_likelihood: Floats  #: Cells × clones, under the true parameters.


@shared_docs
def simulate_joint(
    scenario: Literal["nested", "crossed", "weak"] = "nested",
    *,
    n_cells: int = 400,
    modalities: Sequence[str] = MODALITIES,
    noise: Sequence[str] = (),
    missing: float = 0.0,
    depth: float = 1.0,
    n_cell_types: int = 1,
    rng: Seed = 0,
) -> MuData:
    """Simulate clones that no single modality resolves, with an oracle that knows the true profiles.

    Parameters
    ----------
    scenario
        - ``"nested"``: four clones on the tree ``((0,1),(2,3))``. The root's split shows only in copy number,
          0 against 1 only in SNVs, and 2 against 3 only in methylation.
        - ``"crossed"``: two genetic clones, seen in copy number and SNVs, and two epiclones that cut across them.
        - ``"weak"``: three clones that differ in every modality, each of which has too few reads to tell them apart.
    n_cells
        The number of cells, up to 50,000.
    modalities
        Which of ``"meth"``, ``"snv"``, ``"cn"`` and ``"rna"`` to return. Leaving one out does not change the others.
    noise
        Modalities in which the clones do not differ.
    missing
        The share of cells that lack one of the modalities other than RNA, chosen at random.
    depth
        Multiply the reads of methylation, SNVs and copy number by this.
    n_cell_types
        The number of cell types. They are drawn independently of the clones, and differ in methylation and RNA.
    {rng}

    Returns
    -------
    A MuData whose modalities each have their own order of cells. The bin counts have GC-like waves, and each gene is
    silenced by the methylation of the region at its start. The truth is in ``obs["label"]`` and ``obs["cell_type"]``,
    of the MuData and of every modality, and in the modalities' ``varm["label_profile"]``. ``obs["oracle"]`` and
    ``obsm["oracle_posterior"]`` assign the cells, without RNA, by the true parameters.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.simulate_joint("crossed", n_cells=100)
    >>> list(mdata.mod), mdata.obs["label"].nunique()
    (['meth', 'snv', 'cn', 'rna'], 4)
    """
    modalities, noise = ([names] if isinstance(names, str) else list(names) for names in (modalities, noise))
    _check(scenario, n_cells, modalities, noise, missing, depth, n_cell_types)
    plan, (random, *streams) = _SCENARIOS[scenario], np.random.default_rng(as_seed(rng)).spawn(5)
    n_clones = len(plan.prevalences)
    labels, types = random.choice(n_clones, n_cells, p=plan.prevalences), random.integers(n_cell_types, size=n_cells)
    carriers = {
        name: np.array([np.isin(range(n_clones), clones) & (name not in noise) for clones in changes]).T
        for name, changes in plan.changes.items()
    }
    coverage = {name: reads * depth for name, reads in plan.coverage.items()}
    methylated = _epigenotypes(carriers[METH], n_cell_types, streams[0])
    draws = {
        METH: _methylation(methylated, labels, types, coverage[METH], streams[0]),
        SNV: _variants(carriers[SNV], labels, coverage[SNV], streams[1]),
        CN: _bins(carriers[CN], labels, coverage[CN], streams[2]),
        "rna": _expression(
            methylated[:, :1].repeat(n_clones, 1) if "rna" in noise else methylated, labels, types, streams[3]
        ),
    }

    obs = pd.DataFrame({"label": categorical(labels, n_clones), "cell_type": categorical(types, n_cell_types)})
    obs = obs.rename(index="cell_{}".format)
    orders = {name: random.permutation(n_cells) for name in MODALITIES}
    used = [name for name in modalities if name != "rna"]
    lacks = np.where(random.random(n_cells) < missing, random.choice(used or [""], n_cells), "")
    log_posterior, parts = np.tile(np.log(plan.prevalences), (n_cells, 1)), {}
    for name in modalities:
        draw, cells = draws[name], orders[name][lacks[orders[name]] != name]
        log_posterior[cells] += draw.log_likelihood[cells]
        layers = {key: values[cells].astype(np.uint32) for key, values in draw.layers.items()}
        parts[name] = AnnData(
            layers.pop(COUNTS).astype(np.float32) if name == "rna" else None,
            obs.iloc[cells].copy(),
            draw.var,
            layers=layers if name == CN else {key: sparse.csr_matrix(values) for key, values in layers.items()},
            varm={Slots("label").profile: pd.DataFrame(draw.profile.T, draw.var.index, clone_names(n_clones))},
        )
    mdata = MuData(parts)
    rows = obs.index.get_indexer(mdata.obs_names)
    for name, values in obs.assign(oracle=categorical(log_posterior.argmax(axis=1), n_clones)).iloc[rows].items():
        mdata.obs[name] = values
    posterior = softmax(log_posterior[rows], axis=1)
    mdata.obsm[Slots("oracle").posterior] = pd.DataFrame(posterior, mdata.obs_names, clone_names(n_clones))
    return mdata


def _check(
    scenario: str, n_cells: int, modalities: list[str], noise: list[str], missing: float, depth: float, n_types: int
) -> None:
    if scenario not in _SCENARIOS:
        raise ValueError(f"scenario must be one of {list(_SCENARIOS)}; got {scenario!r}.")
    if not modalities or not {*modalities, *noise} <= set(MODALITIES) or len(set(modalities)) < len(modalities):
        raise ValueError(f"modalities and noise must be distinct names from {MODALITIES}; got {modalities}, {noise}.")
    ranges = {
        "n_cells": (n_cells, 1, MAX_CELLS),
        "missing": (missing, 0, 1),
        "depth": (depth, 0, 1000),
        "n_cell_types": (n_types, 1, 10),
    }
    for name, (value, low, high) in ranges.items():
        if not low <= value <= high:
            raise ValueError(f"{name} must be from {low} to {high:,}; got {value}.")


def _places(n_features: int, offset: int) -> tuple[pd.Categorical, Ints]:
    """Spread features evenly over the genome; returns their chromosomes and positions."""
    length = _BINS_PER_CHROM * _BIN_SIZE
    chrom, pos = np.divmod(np.arange(n_features) * (len(_CHROMS) * length // n_features) + offset, length)
    return pd.Categorical.from_codes(chrom, _CHROMS), pos


def _epigenotypes(carriers: Bools, n_types: int, rng: np.random.Generator) -> Bools:
    """Return which regions are methylated, as cell types × clones × regions."""
    n_changes = carriers.shape[1]
    change = rng.permutation(_N_REGIONS) // _REGIONS_PER_CHANGE
    by_clone = carriers @ (change == np.arange(n_changes)[:, None])
    by_type = change // 2 == np.append(-1, n_changes + np.arange(n_types - 1))[:, None]
    return (rng.random(_N_REGIONS) < 0.4) ^ by_clone ^ by_type[:, None]


def _methylation(methylated: Bools, labels: Ints, types: Ints, coverage: float, rng: np.random.Generator) -> _Draw:
    region = np.repeat(np.arange(_N_REGIONS), _REGION_CPGS)
    chance = np.where(methylated, 0.8, 0.15)[..., region]
    covered = rng.random((len(labels), _N_REGIONS)) < -np.expm1(-coverage)
    total = covered[:, region] & (rng.random((len(labels), len(region))) < 0.4)
    calls = total & (rng.random(total.shape) < chance[types, labels])
    by_type = calls @ np.log(chance).mT + (total & ~calls) @ np.log1p(-chance).mT
    chrom, start = _places(_N_REGIONS, _BIN_SIZE // 2)
    pos = start[region] + 1 + _CPG_SPACING * (np.arange(len(region)) % _REGION_CPGS)
    names = pd.Categorical.from_codes(region, [f"region_{number}" for number in range(_N_REGIONS)])
    var = pd.DataFrame({CHROM: chrom[region], POS: pos, REGION: names})
    var.index = pd.Index(var[CHROM].astype(str) + ":" + var[POS].astype(str))
    layers = {METHYLATED: calls, TOTAL: total}
    return _Draw(layers, var, chance[0], by_type[types, np.arange(len(labels))])  # type: ignore[arg-type]


def _variants(carriers: Bools, labels: Ints, coverage: float, rng: np.random.Generator) -> _Draw:
    carries = np.hstack([carriers.repeat(_VARIANTS_PER_CHANGE, 1), np.ones((len(carriers), _TRUNK_VARIANTS), bool)])
    carries = carries[:, rng.permutation(carries.shape[1])]
    chance = np.where(carries, 0.5, _READ_ERROR)
    total = rng.poisson(coverage * rng.gamma(10, 0.1, (len(labels), 1)), (len(labels), carries.shape[1]))
    alt = rng.binomial(total, chance[labels])
    chrom, pos = _places(carries.shape[1], 10_001)
    var = pd.DataFrame({CHROM: chrom, POS: pos, "ref": "C", "alt": "T"}).rename(index="snv_{}".format)
    log_likelihood = alt @ np.log(chance).T + (total - alt) @ np.log1p(-chance).T
    return _Draw({ALT: alt, TOTAL: total}, var, carries.astype(float), log_likelihood)


def _bins(carriers: Bools, labels: Ints, coverage: float, rng: np.random.Generator) -> _Draw:
    """Give each change a gain and a loss, each of 14 to 20 bins at one end of its own chromosome."""
    chrom, number = np.divmod(np.arange(len(_CHROMS) * _BINS_PER_CHROM), _BINS_PER_CHROM)
    hit = rng.choice(len(_CHROMS), (carriers.shape[1], 2, 1), replace=False)
    events = (chrom == hit) & (number < rng.integers(14, _BINS_PER_CHROM + 1, hit.shape))
    copies = 2.0 + carriers @ (events[:, 0].astype(int) - events[:, 1])
    wave = rng.normal(0, _WAVE, (len(labels), 1)) * rng.standard_normal(len(chrom))
    bias = rng.gamma(20, 0.05, len(chrom)) * np.exp(wave)
    mean = coverage * rng.gamma(10, 0.1, (len(labels), 1)) * bias / 2
    shape = 1 / _OVERDISPERSION
    counts = rng.poisson(mean * copies[labels] * rng.gamma(shape, 1 / shape, mean.shape))
    # The oracle knows each cell's waves, but takes its library size from its reads.
    library = counts.sum(axis=1, keepdims=True) / (bias @ copies.T) + 1e-12
    log_likelihood = np.column_stack(
        [
            (counts * np.log(expected) - (counts + shape) * np.log(expected + shape)).sum(axis=1)
            for expected in (size[:, None] * bias * clone for size, clone in zip(library.T, copies, strict=True))
        ]
    )
    var = window_table(pd.Categorical.from_codes(chrom, _CHROMS), number, _BIN_SIZE)
    return _Draw({COUNTS: counts}, var, copies, log_likelihood)


def _expression(methylated: Bools, labels: Ints, types: Ints, rng: np.random.Generator) -> _Draw:
    mean = rng.lognormal(1.5, 0.5, _N_REGIONS) * np.where(methylated, 0.2, 1)
    counts = rng.poisson(mean[types, labels] * rng.gamma(10, 0.1, (len(labels), 1)))
    chrom, start = _places(_N_REGIONS, _BIN_SIZE // 2)
    var = pd.DataFrame({CHROM: chrom, START: start, END: start + 20_000})
    return _Draw({COUNTS: counts}, var.rename(index="gene_{}".format), mean[0], np.zeros((len(labels), mean.shape[1])))
