"""Write Epiclomal's input and result files."""

import csv
import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from anndata import AnnData
from numpy.typing import ArrayLike

from ..._data.keys import CHROM, EPICLOMAL, POS, Slots
from ..._data.layers import feature_mask, obs_column
from ..._data.target import Data, resolve
from ..._modalities.methylation.bulk import VAR_COLUMNS, bulk_reads
from ..._modalities.methylation.cpgs import epigenotypes, labelled_groups, site_calls
from ..._modalities.methylation.windows import cpg_regions
from ..._models.core.counts import Counts
from ..._models.core.labels import one_hot
from ..._text.escaping import as_text
from ..._utils.docs import shared_docs
from ..._utils.files import PathArg, atomic
from ..._utils.types import Floats, Ints

#: The chromosome of CpGs that a file only numbers.
UNPLACED = "unplaced"
INPUTS = {
    "methylation": "methylation.tsv.gz",
    "regions": "regions.tsv.gz",
    "labels": "true_clusters.tsv.gz",
    "bulk": "bulk.tsv.gz",
}
RESULTS = {
    "labels": "cluster_MAP.tsv.gz",
    "cell_posteriors": "cluster_posteriors.tsv.gz",
    "states": "genotype_MAP.tsv.gz",
    "site_posteriors": "genotype_posteriors.tsv.gz",
    "params": "params.yaml",
}


def _write(path: Path, header: Iterable[Any], names: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    with gzip.open(path, "wt", compresslevel=4, encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(header)
        writer.writerows([name, *row] for name, row in zip(names, rows, strict=True))


def _call_rows(calls: Counts, sites: Ints) -> Iterator[list[str]]:
    texts = np.array(["", "0", "1"], object)
    for start, end in zip(calls.indptr[:-1], calls.indptr[1:], strict=True):
        row = np.zeros(calls.shape[1], np.int8)
        row[calls.indices[start:end]] = 1 + calls.hits[start:end]
        yield texts[row[sites]].tolist()


def _site_names(var: pd.DataFrame) -> Iterable[Any]:
    if {CHROM, POS} <= set(var) and var[[CHROM, POS]].notna().all(axis=None) and (var[CHROM] != UNPLACED).any():
        names = var[CHROM].astype(str) + ":" + var[POS].astype(np.int64).astype(str)
        if names.is_unique:
            return map(as_text, names)
    return range(1, len(var) + 1)


def _params(result: dict[str, Any], posterior: Floats, columns: list[int]) -> dict[str, Any]:
    params = {"nclusters": posterior.shape[1], "prevalences": posterior.mean(axis=0).tolist()}
    if "dic" in result:
        params["DIC_measure"] = float(result["dic"])
    if "elbo" in result:
        params |= {
            "lower_bound": float(result["elbo"][-1]),
            "converged": bool(result["converged"]),
            "seed": int(result["params"]["rng"]),
            "alpha_star": result["alpha"][columns].tolist(),
            "gamma_star": {"meth": result["gamma"].tolist()},
        }
    return params


def _write_results(folder: Path, adata: AnnData, key: str, states: Floats) -> None:
    labels, names = labelled_groups(adata, key)
    stored = adata.obsm.get(Slots(key).posterior)
    own = stored is not None and set(names) <= set(stored)
    posterior = (stored[names].to_numpy() if own else one_hot(labels, len(names)))[labels >= 0]
    cells, labels = [*map(as_text, adata.obs_names[labels >= 0])], labels[labels >= 0]
    clusters, sites = range(len(names)), ["cluster_id", *range(states.shape[1])]
    likeliest = zip(labels.tolist(), posterior[np.arange(len(labels)), labels].tolist(), strict=True)
    _write(folder / RESULTS["labels"], ["cell_id", 0, 1], cells, likeliest)
    _write(folder / RESULTS["cell_posteriors"], ["cell_id", *clusters], cells, posterior.tolist())
    _write(folder / RESULTS["states"], sites, clusters, (states > 0.5).astype(int).tolist())
    _write(folder / RESULTS["site_posteriors"], sites, clusters, (1 - states).tolist())
    columns = [list(stored).index(name) for name in names] if own else []
    (folder / RESULTS["params"]).write_text(
        yaml.safe_dump(_params(adata.uns.get(key, {}) if own else {}, posterior, columns))
    )


@shared_docs
def write_epiclomal(
    data: Data,
    folder: PathArg,
    key: str | None = None,
    *,
    mod: str | None = None,
    labels: str | None = None,
    mask_var: str | ArrayLike | None = None,
) -> None:
    """Write the data, and a clustering of them, as Epiclomal's files.

    The inputs are ``methylation.tsv.gz``, ``regions.tsv.gz`` and, if ``var`` holds a bulk sample, ``bulk.tsv.gz``.
    CpGs are ordered by region, and those in none are left out. The results are ``cluster_MAP``,
    ``cluster_posteriors``, ``genotype_MAP`` and ``genotype_posteriors`` (each ``.tsv.gz``) and ``params.yaml``.
    As in the original, ``genotype_posteriors`` is the chance that a CpG is *unmethylated*, and regions and clusters are
    numbered from zero.

    Parameters
    ----------
    {data}
    folder
        Where to write. Files of these names are replaced once all are complete.
    key
        The ``obs`` column of the clustering to write: by default ``"epiclomal"``, if it exists.
    {mod}
    labels
        An ``obs`` column to write as ``true_clusters.tsv.gz``.
    {mask_var}

    Examples
    --------
    >>> import os, tempfile
    >>> import sparseclone as spc
    >>> adata = spc.datasets.simulate_methylation(20, 300, n_regions=6)
    >>> spc.tl.epiclomal(adata, init="label")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     spc.io.write_epiclomal(adata, folder)
    ...     len(os.listdir(folder))
    8
    """
    adata = resolve(data, mod)
    key = EPICLOMAL if key is None and EPICLOMAL in adata.obs else key
    calls = site_calls(adata, "io.write_epiclomal")
    region, _ = cpg_regions(adata, feature_mask(adata, mask_var))
    sites = np.argsort(region, kind="stable")[(region < 0).sum() :]
    if not len(sites):
        raise ValueError("No CpG in use lies in a region, so there is nothing to write.")
    var, cells, sizes = adata.var.iloc[sites], [*map(as_text, adata.obs_names)], np.bincount(region[sites])
    with atomic(folder) as scratch:
        scratch.mkdir()
        _write(scratch / INPUTS["methylation"], ["cell_id", *_site_names(var)], cells, _call_rows(calls, sites))
        ranges = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum() - 1]).tolist()
        _write(scratch / INPUTS["regions"], ["region_id", "start", "end"], range(len(sizes)), ranges)
        if set(VAR_COLUMNS) <= set(var) and var[VAR_COLUMNS[1]].any():
            methylated, total = bulk_reads(adata, None)
            reads = np.column_stack([total - methylated, methylated])[sites].tolist()
            _write(scratch / INPUTS["bulk"], ["position", "unmeth_reads", "meth_reads"], range(1, len(var) + 1), reads)
        if labels is not None:
            rows = (["" if pd.isna(label) else as_text(label)] for label in obs_column(adata.obs, labels))
            _write(scratch / INPUTS["labels"], ["cell_id", "epigenotype_id"], cells, rows)
        if key is not None:
            _write_results(scratch, adata, key, epigenotypes(adata, key, calls, region)[:, sites])
