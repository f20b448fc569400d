"""Simulate the reads at variants, in the nucleus or in mitochondria, with the faults of real experiments."""

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from .._data.keys import ALT, CHROM, POS, TOTAL
from .._data.target import clone_names
from .._utils.checks import check_share, check_whole
from .._utils.docs import shared_docs
from .._utils.types import Ints, Seed
from ._population import Population, Shape, SparseLayers, check_amount, poisson_reads, spread

#: The spread of the sites' depths, and the beta parameter of the imbalance between two amplified alleles.
_SITE_DEPTH_SD, _BALANCE = 0.5, 15
#: A damaged cell has this share of the reads, and loses an allele at least this often.
_DAMAGED_DEPTH, _DAMAGED_DROPOUT = 0.3, 0.6
_MOST_AMBIENT = 0.9
_MITOCHONDRIAL_BASES = 16_569


def _variant_table(chrom: Ints | str, pos: Ints, origin: pd.Categorical) -> pd.DataFrame:
    var = pd.DataFrame({CHROM: chrom, POS: pos, "ref": "C", ALT: "T", "label": origin.remove_unused_categories()})
    var[CHROM] = pd.Categorical(var[CHROM]).rename_categories(str)
    return var.astype({"ref": "category", ALT: "category"}).rename(index="snv_{}".format)


@shared_docs
def simulate_variant_reads(
    clone_sizes: ArrayLike = (400, 300, 200, 100),
    *,
    shape: Shape = "tree",
    n_private: int = 5,
    n_germline: int = 0,
    n_empty: int = 0,
    coverage: float = 40.0,
    depth_sd: float = 0.4,
    dropout: float = 0.1,
    dropout_sd: float = 0.0,
    error: float = 0.003,
    doublets: float = 0.0,
    ambient: float = 0.0,
    damaged: float = 0.0,
    total: bool = True,
    rng: Seed = 0,
) -> AnnData:
    """Simulate reads at SNVs in any number of clones, from deep panels to shallow genomes and pooled donors.

    Time and memory grow with the entries that have reads. :func:`simulate_snv` has the SBMClone paper's scenarios.

    Parameters
    ----------
    {clone_sizes}
    {shape}
    n_private
        The heterozygous variants that each clone adds.
    n_germline
        The variants that are heterozygous in all cells.
    n_empty
        The sites that hold only errors.
    coverage
        The mean number of reads per cell and site.
    {depth_sd}
    dropout
        The chance that a carrier's reads at a typical site all come from one allele, either one.
    dropout_sd
        The standard deviation of that chance between sites, in logits.
    error
        The chance that a read shows the other allele.
    {doublets}
    ambient
        The mean share of a cell's reads that come from all cells' DNA. The cells' shares are exponential.
    damaged
        The share of cells that have three tenths of the reads, and lose an allele at most sites.
    total
        With `False`, only the alt reads are returned.
    {rng}

    Returns
    -------
    Cells × variants, with ``layers["alt"]`` and ``layers["total"]``. The truth is in ``obs["label"]``, which is missing
    for a doublet of two clones; ``obs["doublet"]``, ``obs["damaged"]`` and ``obs["ambient"]``; ``var["label"]``, the
    clone in which a variant arose, ``"germline"`` or ``"empty"``; and ``uns["simulation"]["parents"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_variant_reads([20] * 100, n_germline=10, doublets=0.05)
    >>> adata.shape, adata.obs["label"].nunique()
    ((2000, 510), 100)
    """
    check_whole(n_private=n_private, n_germline=n_germline, n_empty=n_empty, least=0)
    check_share(dropout=dropout, error=error, ambient=ambient, damaged=damaged)
    check_amount(coverage=coverage, depth_sd=depth_sd, dropout_sd=dropout_sd)
    if n_private + n_germline + n_empty == 0:
        raise ValueError("There are no sites; raise n_private, n_germline or n_empty.")
    cells = Population(clone_sizes, rng, shape, doublets)
    random, n_clones = cells.random, cells.n_clones
    origin = random.permutation(np.repeat(np.arange(n_clones + 2), [*[n_private] * n_clones, n_germline, n_empty]))
    n_sites = len(origin)
    carries = np.column_stack([cells.inherited(np.eye(n_clones, dtype=bool)), np.tile([True, False], (n_clones, 1))])
    in_soup = np.bincount(cells.clone) @ carries / (2 * cells.n_cells)
    site_dropout = expit(logit(dropout) + dropout_sd * random.standard_normal(n_sites))
    is_damaged, soup = cells.some(damaged), np.minimum(random.exponential(ambient, cells.n_cells), _MOST_AMBIENT)
    depth = coverage * spread(depth_sd, cells.n_cells, random) * np.where(is_damaged, _DAMAGED_DEPTH, 1)

    def amplified(clone: Ints, rows: Ints, sites: Ints) -> np.ndarray:
        fraction = carries[clone[rows], origin[sites]].astype(float)
        (het,) = fraction.nonzero()
        lost = random.random(len(het)) < np.maximum(site_dropout[sites[het]], _DAMAGED_DROPOUT * is_damaged[rows[het]])
        fraction[het] = np.where(lost, random.integers(2, size=len(het)), random.beta(_BALANCE, _BALANCE, len(het)))
        return fraction

    layers = SparseLayers((cells.n_cells, n_sites))
    for rows, sites, reads in poisson_reads(depth, spread(_SITE_DEPTH_SD, n_sites, random), random):
        fraction, two = amplified(cells.clone, rows, sites), cells.doublet[rows]
        fraction[two] = (fraction[two] + amplified(cells.partner, rows[two], sites[two])) / 2
        fraction += soup[rows] * (in_soup[origin[sites]] - fraction)
        alt = random.binomial(reads, error + (1 - 2 * error) * fraction)
        layers.add(rows, sites, {ALT: alt, TOTAL: reads} if total else {ALT: alt})
    number = np.arange(n_sites)
    origins = pd.Categorical.from_codes(origin, [*clone_names(n_clones), "germline", "empty"])
    var = _variant_table(1 + 22 * number // n_sites, 1 + 20_000 * number, origins)
    return cells.dataset(layers.finish(), var, doublet=cells.doublet, damaged=is_damaged, ambient=soup)


@shared_docs
def simulate_mitochondria(
    clone_sizes: ArrayLike = (150, 60, 50, 40),
    *,
    heteroplasmy: float = 0.3,
    coverage: float = 40.0,
    n_sites: int = 3000,
    n_markers: int = 2,
    rng: Seed = 0,
) -> AnnData:
    """Simulate an unfiltered pile-up of mitochondrial reads, in which a few of thousands of sites mark clones.

    Each site has its own error rate, typically 0.05%. The first clone is the wild type.

    Parameters
    ----------
    {clone_sizes}
    heteroplasmy
        The mean share of a clone's mitochondria that carry its marker. It drifts between cells, as if each had
        drawn a hundred mitochondria.
    coverage
        The reads of a typical cell at a typical site.
    n_sites
        The number of sites, up to the genome's 16,569.
    n_markers
        The sites that mark each clone but the first.
    {rng}

    Returns
    -------
    Cells × sites, with ``layers["alt"]`` and ``layers["total"]``. The truth is in ``obs["label"]`` and in
    ``var["label"]``, the clone that a site marks or ``"empty"``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> spc.datasets.simulate_mitochondria([50, 20], n_sites=500).var["label"].value_counts().to_dict()
    {'empty': 498, '1': 2}
    """
    check_whole(n_sites=n_sites, n_markers=n_markers, most=_MITOCHONDRIAL_BASES)
    check_share(heteroplasmy=heteroplasmy)
    check_amount(coverage=coverage)
    cells = Population(clone_sizes, rng)
    random, markers = cells.random, np.repeat(np.arange(1, cells.n_clones), n_markers)
    if len(markers) > n_sites:
        raise ValueError(f"The clones need {len(markers):,} marker sites, but n_sites is {n_sites:,}.")
    origin = random.permutation(np.append(markers, np.full(n_sites - len(markers), cells.n_clones)))
    error, drift = 5e-4 * random.lognormal(0, 0.7, n_sites), np.maximum([heteroplasmy, 1 - heteroplasmy], 1e-9) * 100
    depth, weight = coverage * random.lognormal(0, 0.4, cells.n_cells), random.lognormal(0, 0.3, n_sites)
    layers = SparseLayers((cells.n_cells, n_sites))
    for rows, sites, reads in poisson_reads(depth, weight, random):
        fraction, marked = error[sites], origin[sites] == cells.clone[rows]
        fraction[marked] = random.beta(drift[0], drift[1], marked.sum())
        layers.add(rows, sites, {ALT: random.binomial(reads, fraction), TOTAL: reads})
    origins = pd.Categorical.from_codes(origin, [*clone_names(cells.n_clones), "empty"])
    var = _variant_table("MT", 1 + _MITOCHONDRIAL_BASES // n_sites * np.arange(n_sites), origins)
    return cells.dataset(layers.finish(), var)
