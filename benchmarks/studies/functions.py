"""Time every public function on a usual input, on ten times its cells, and on ten times its features.

A growth of ten is in proportion. `--rows tl.impute` times only that function.
"""

import time
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anndata as ad
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
from mudata import MuData
from tables import Amount, Row, Table

import sparseclone as spc

#: The published data have one size, and Tapestri files cannot be written by the package.
LOADERS = ("aml", "breast_s0", "methscan_cells", "mito_kim", "ov2295", "smallwood2014", "vireo_donors")
UNTIMED = {"io.read_tapestri", *(f"datasets.{name}" for name in LOADERS)}
#: Times below this are mostly noise, so growth is measured from it.
FLOOR = 0.005


class Inputs:
    """Data of one size, with the results and the files that the functions need. Each is made when first used."""

    def __init__(self, cells, features, seed):
        self.cells, self.features, self.seed, self._folder = cells, features, seed, TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.meth_options = {"n_cells": 200 * cells, "n_sites": 20_000 * features, "n_regions": 400 * features}
        self.meth_options |= {"n_flips": 5 * features, "missing": 0.85, "rng": seed}
        self.snv_options = {"n_cells": 4000 * cells, "n_variants": 5000 * features, "p": 0.01, "rng": seed}

    @cached_property
    def meth(self):
        adata = spc.datasets.simulate_methylation(**self.meth_options)
        spc.tl.epiclones(adata)
        spc.tl.epiclomal(adata, init="label")
        spc.tl.rank_regions(adata, "label")
        return adata

    @cached_property
    def snv(self):
        adata = spc.datasets.simulate_snv(**self.snv_options)
        spc.tl.snv_clones(adata)
        spc.tl.clone_tree(adata)
        spc.tl.rank_variants(adata, "label")
        return adata

    @cached_property
    def joint(self):
        """More features are those of further draws, on chromosomes of their own; cells are paired within clones."""
        draws = [
            spc.datasets.simulate_joint(n_cells=500 * self.cells, rng=self.seed + at) for at in range(self.features)
        ]
        cells = [draw.obs.sort_values("label").groupby("label").head(50 * self.cells).index for draw in draws]
        modalities = {}
        for name in ("meth", "snv", "cn"):
            parts = []
            for at, draw in enumerate(draws):
                part = draw[name][cells[at]].copy()
                part.obs_names, part.var_names = cells[0], f"{at}_" + part.var_names
                for column in part.var.columns.intersection(["chrom", "region"]):
                    part.var[column] = f"{at}_" + part.var[column].astype(str)
                parts.append(part)
            modalities[name] = ad.concat(parts, axis=1)
            modalities[name].strings_to_categoricals()
        mdata = MuData(modalities)
        spc.tl.joint_clones(mdata)
        spc.tl.correlate(mdata)
        return mdata

    @cached_property
    def panel(self):
        adata = spc.datasets.simulate_variant_reads([250 * self.cells] * 4, n_private=5 * self.features, rng=self.seed)
        spc.tl.snv_clones(adata)
        spc.tl.clone_tree(adata)
        return adata

    @cached_property
    def lineage(self):
        return spc.tl.lineage(self.meth, copy=True)

    @cached_property
    def regions(self):
        return spc.pp.aggregate(self.meth).var

    @cached_property
    def halves(self):
        return [self.meth[::2, 1000:].copy(), self.meth[1::2, :-1000].copy()]

    @cached_property
    def epiclomal_files(self):
        spc.io.write_epiclomal(self.meth, self.folder / "epiclomal")
        return self.folder / "epiclomal"

    @cached_property
    def coverage_files(self):
        (folder := self.folder / "cells").mkdir()
        sites = pl.from_pandas(self.meth.var[["chrom", "pos"]]).with_columns(end="pos")
        for name, hits, total in zip(
            self.meth.obs_names, *map(self.meth.layers.get, ("methylated", "total")), strict=True
        ):
            methylated = hits.toarray()[0, total.indices].astype(int)
            counts = {"percent": 100 * methylated / total.data, "hits": methylated, "misses": total.data - methylated}
            rows = sites[total.indices].with_columns(**counts)
            rows.write_csv(folder / f"{name}.cov", separator="\t", include_header=False)
        return folder

    @cached_property
    def variant_file(self):
        alt = self.snv.layers["alt"].tocoo()
        rows = pl.DataFrame({"chrom": 1, "pos": alt.col + 1, "cell": alt.row, "base": "T", "alt": alt.data})
        rows.with_columns(total="alt").write_csv(path := self.folder / "snv.tsv", separator="\t", include_header=False)
        return path

    @cached_property
    def bin_file(self):
        cell, at = np.indices((200 * self.cells, 600 * self.features)).reshape(2, -1)
        rows = {"cell_id": cell, "chr": at % 20 + 1, "start": at // 20 * 1000 + 1, "end": (at // 20 + 1) * 1000}
        pl.DataFrame(rows | {"state": 2 + at % 3, "reads": (cell + at) % 50}).write_csv(self.folder / "bins.csv")
        return self.folder / "bins.csv"


def call(*args, **kwargs):
    return args, kwargs


def labels(adata):
    return {"labels_true": adata.obs["label"], "labels_pred": adata.obs["epiclomal"]}


#: Each function's arguments. Tools write under keys that the others do not read, or repeat what is there.
CASES = {
    "datasets.simulate_bisulfite": lambda d: call([100 * d.cells] * 3, n_loci=1000 * d.features),
    "datasets.simulate_copy_number": lambda d: call([100 * d.cells] * 3, n_bins=1000 * d.features),
    "datasets.simulate_epimutations": lambda d: call(100 * d.cells, n_sites=20_000 * d.features),
    "datasets.simulate_methylation_panel": lambda d: call(2000 * d.cells, n_clonal=110 * d.features),
    "datasets.simulate_mitochondria": lambda d: call([100 * d.cells] * 3, n_sites=1000 * d.features),
    "datasets.simulate_variant_reads": lambda d: call([250 * d.cells] * 4, n_private=50 * d.features),
    "datasets.simulate_joint": lambda d: call(n_cells=200 * d.cells),
    "datasets.simulate_methylation": lambda d: call(**d.meth_options),
    "datasets.simulate_snv": lambda d: call(**d.snv_options),
    "io.read_bulk": lambda d: call(d.epiclomal_files / "bulk.tsv.gz"),
    "io.read_copy_number": lambda d: call(d.bin_file, format="hmmcopy"),
    "io.read_epiclomal": lambda d: call(d.epiclomal_files),
    "io.read_methylation": lambda d: call(d.coverage_files, format="bismark"),
    "io.read_snv": lambda d: call(d.variant_file, format="chisel"),
    "io.write_epiclomal": lambda d: call(d.meth, d.folder / "written"),
    "io.write_sbmclone": lambda d: call(d.snv, d.folder / "pairs.csv"),
    "pp.aggregate": lambda d: call(d.meth, d.regions),
    "pp.assign_regions": lambda d: call(d.meth, d.regions, key_added="assigned"),
    "pp.bin_coverage": lambda d: call(d.meth),
    "pp.concat": lambda d: call(d.halves),
    "pp.filter_cells": lambda d: call(d.meth, min_sites=3000 * d.features, copy=True),
    "pp.filter_regions": lambda d: call(d.meth, max_missing=0.85, copy=True),
    "pp.filter_sites": lambda d: call(d.meth, min_cells=30 * d.cells, copy=True),
    "pp.filter_variants": lambda d: call(d.snv, copy=True),
    "pp.merge_cells": lambda d: call(d.snv, "label", 8),
    "pp.qc_metrics": lambda d: call(d.meth),
    "pp.select_regions": lambda d: call(d.meth),
    "tl.assign_clones": lambda d: call(d.snv, d.snv, key="snv_clone", copy=True),
    "tl.clone_tree": lambda d: call(d.snv),
    "tl.compare": lambda d: call(d.snv, "label", "snv_clone"),
    "tl.copy_number_clones": lambda d: call(d.joint["cn"]),
    "tl.correlate": lambda d: call(d.joint),
    "tl.distance_clusters": lambda d: call(d.meth),
    "tl.embed": lambda d: call(d.meth),
    "tl.epiclomal": lambda d: call(d.meth, n_starts=100, key_added="other"),
    "tl.epiclones": lambda d: call(d.meth),
    "tl.impute": lambda d: call(d.meth, copy=True),
    "tl.joint_clones": lambda d: call(d.joint),
    "tl.kinship": lambda d: call(d.meth),
    "tl.lineage": lambda d: call(d.meth, copy=True),
    "tl.nmf": lambda d: call(d.meth),
    "tl.rank_regions": lambda d: call(d.meth, "label"),
    "tl.rank_variants": lambda d: call(d.snv, "label"),
    "tl.refine_with_bulk": lambda d: call(d.meth),
    "tl.sbm": lambda d: call(d.snv),
    "tl.snv_clones": lambda d: call(d.snv, key_added="other"),
    "get.blocks": lambda d: call(d.snv),
    "get.clones": lambda d: call(d.meth),
    "get.correlation": lambda d: call(d.joint),
    "get.events": lambda d: call(d.panel),
    "get.genotypes": lambda d: call(d.panel),
    "get.imputed": lambda d: call(d.meth, sites=slice(100)),
    "get.methylation": lambda d: call(d.meth),
    "get.profiles": lambda d: call(d.meth),
    "get.rank_regions": lambda d: call(d.meth),
    "get.rank_variants": lambda d: call(d.snv),
    "get.selection": lambda d: call(d.meth),
    "get.splits": lambda d: call(d.meth),
    "get.tree": lambda d: call(d.snv, "snv_clone"),
    "metrics.hamming_distance": lambda d: call(
        d.meth.varm["label_profile"], d.meth.varm["epiclomal_profile"], **labels(d.meth)
    ),
    "metrics.prevalence_error": lambda d: call(**labels(d.meth)),
    "metrics.uncertainty_true_positive_rate": lambda d: call(d.meth),
    "pl.blocks": lambda d: call(d.snv),
    "pl.clones": lambda d: call(d.joint),
    "pl.composition": lambda d: call(d.snv, "label"),
    "pl.contingency": lambda d: call(d.meth, "label", "epiclone"),
    "pl.copy_number": lambda d: call(d.joint["cn"], "joint_clone"),
    "pl.correlation": lambda d: call(d.joint),
    "pl.genotypes": lambda d: call(d.panel),
    "pl.lineage": lambda d: call(d.lineage),
    "pl.locus": lambda d: call(d.meth, d.regions.index[0]),
    "pl.methylation": lambda d: call(d.meth),
    "pl.qc": lambda d: call(d.meth),
    "pl.region_means": lambda d: call(d.meth),
    "pl.selection": lambda d: call(d.meth),
    "pl.tree": lambda d: call(d.snv),
}


def check_coverage():
    public = {f"{space}.{name}" for space in spc.__all__ for name in getattr(spc, space).__all__}
    if differing := public ^ {*CASES, *UNTIMED}:
        raise AssertionError(f"The public functions and the timed ones differ in {sorted(differing)}.")


def seconds(name, arguments):
    """Time one call; for a plot, also its rendering."""
    space, function = name.split(".")
    run = partial(getattr(getattr(spc, space), function), *arguments[0], **arguments[1])
    start = time.perf_counter()
    result = run()
    if space == "pl":
        result.figure.canvas.draw()
    elapsed = time.perf_counter() - start
    plt.close("all")
    return elapsed


inputs = cache(Inputs)


def measure(seed, name):
    check_coverage()
    matplotlib.use("agg")
    seconds(name, CASES[name](inputs(1, 1, seed)))  # The first call imports and compiles.
    usual, cells, features = (seconds(name, CASES[name](inputs(*size, seed))) for size in ((1, 1), (10, 1), (1, 10)))
    return {
        "Seconds": Amount(usual),
        "Growth with cells": Amount(cells / max(usual, FLOOR)),
        "Growth with features": Amount(features / max(usual, FLOOR)),
    }


TABLES = [Table("functions", {name: Row(measure, name) for name in CASES}, seeds=1, heading="Function", timed=True)]
