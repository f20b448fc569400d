"""Time every public function and command on a usual input, and on ten times its cells, features and clones.

A growth of ten is in proportion. `--rows tl.impute` times only that function. Functions that take groups get the true
labels. The usual input has 20 clones, or 4 for the searches. The commands run in this process, so their times
leave out Python's start.
"""

import io
import time
from contextlib import redirect_stdout
from functools import cache, cached_property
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
from sparseclone._cli import main

#: The published data have one size, and Tapestri files cannot be written by the package.
LOADERS = ("aml", "breast_s0", "methscan_cells", "mito_kim", "ov2295", "smallwood2014", "vireo_donors")
UNTIMED = {"io.read_tapestri", *(f"datasets.{name}" for name in LOADERS)}
#: Times below this are mostly noise, so growth is measured from it.
FLOOR = 0.005
#: The usual numbers of cells and clones; and those for the searches and for whatever compares all pairs of cells.
USUAL, SMALL = (400, 20), (100, 4)


class Inputs:
    """Data of one size, with the results and the files that the functions need. Each is made when first used."""

    def __init__(self, seed, cells=1, features=1, clones=1, base=USUAL):
        self.seed, self.cells, self.features, self.clones = seed, cells, features, clones
        self.n_cells, self.n_clones = base[0] * cells, base[1] * clones
        self._folder = TemporaryDirectory()
        self.folder = Path(self._folder.name)
        self.meth_options = {"n_cells": self.n_cells, "n_sites": 5000 * features, "n_regions": 100 * features}
        self.meth_options |= {"n_clones": self.n_clones, "n_flips": 5 * features, "missing": 0.85, "rng": seed}

    @cached_property
    def small(self):
        return Inputs(self.seed, self.cells, self.features, self.clones, SMALL)

    def sizes(self, times=1):
        return [times * self.n_cells // self.n_clones] * self.n_clones

    def variants(self, sizes, n_variants, **options):
        n_private = n_variants * self.features // self.n_clones
        return spc.datasets.simulate_variant_reads(sizes, n_private=n_private, rng=self.seed, **options)

    @cached_property
    def meth(self):
        return spc.datasets.simulate_methylation(**self.meth_options)

    @cached_property
    def snv(self):
        return self.variants(self.sizes(4), 1000, coverage=0.1, total=False)

    @cached_property
    def panel(self):
        return self.variants(self.sizes(2), 10 * self.n_clones // self.clones)

    @cached_property
    def cn(self):
        return spc.datasets.simulate_copy_number(self.sizes(), n_bins=500 * self.features, rng=self.seed)

    @cached_property
    def joint(self):
        """The cells of the methylation data, each paired with one of its clone in other simulations."""
        cells = self.meth.obs["label"].sort_values().index
        sizes = self.meth.obs["label"].value_counts(sort=False).loc[lambda size: size > 0]
        snv = self.variants(sizes, 1000, coverage=0.1)
        cn = spc.datasets.simulate_copy_number(sizes, n_bins=500 * self.features, rng=self.seed)
        parts = {name: part[part.obs["label"].argsort().to_numpy()].copy() for name, part in (("snv", snv), ("cn", cn))}
        for part in parts.values():
            part.obs = self.meth.obs.loc[cells, ["label"]]
        counts = np.random.default_rng(self.seed).poisson(5, (len(cells), len(self.regions)))
        genes = self.regions[["chrom", "start", "end"]].rename(index="gene_{}".format)
        meth = ad.AnnData(obs=self.meth.obs[["label"]], var=self.meth.var.iloc[:, :3], layers=self.meth.layers)
        mdata = MuData({"meth": meth, **parts, "rna": ad.AnnData(counts, meth.obs[[]], genes)})
        mdata.obs["label"] = self.meth.obs["label"]
        return mdata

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
        cell, at = np.indices(self.cn.shape).reshape(2, -1)
        bins = pl.from_pandas(self.cn.var[["chrom", "start", "end"]]).rename({"chrom": "chr"})[at]
        rows = bins.with_columns(start=pl.col("start") + 1, cell_id=cell, reads=self.cn.layers["counts"].ravel())
        rows.write_csv(self.folder / "bins.csv")
        return self.folder / "bins.csv"


def call(*args, **kwargs):
    return args, kwargs


def after(data, tool, slot, *args, **kwargs):
    """Return the data with a tool's result in `uns[slot]`. Timing that tool has mostly put it there."""
    if slot not in data.uns:
        getattr(spc.tl, tool)(data, *args, **kwargs)
    return data


def with_tree(data):
    return after(data, "clone_tree", "label", "label")


def with_clones(d):
    return after(d.small.panel, "snv_clones", "snv_clone")


def with_epiclomal(d):
    return after(d.meth, "epiclomal", "epiclomal", init="label", max_clones=d.n_clones)


def labels(d):
    return {"labels_true": d.meth.obs["label"], "labels_pred": with_epiclomal(d).obs["epiclomal"]}


def command(d, path, format):
    return call(path, "--format", format, "--output", d.folder / format)


#: The arguments of the functions whose work does not depend on the number of clones.
WITHOUT_CLONES = {
    "datasets.simulate_joint": lambda d: call(n_cells=200 * d.cells),
    "datasets.simulate_snv": lambda d: call(n_cells=4000 * d.cells, n_variants=5000 * d.features, p=0.01),
    "io.read_bulk": lambda d: call(d.epiclomal_files / "bulk.tsv.gz"),
    "io.read_copy_number": lambda d: call(d.bin_file, format="hmmcopy"),
    "io.read_epiclomal": lambda d: call(d.epiclomal_files),
    "io.read_methylation": lambda d: call(d.small.coverage_files, format="bismark"),
    "io.read_snv": lambda d: call(d.variant_file, format="chisel"),
    "io.write_epiclomal": lambda d: call(d.meth, d.folder / "written"),
    "io.write_sbmclone": lambda d: call(d.snv, d.folder / "pairs.csv"),
    "pp.aggregate": lambda d: call(d.meth, d.regions),
    "pp.assign_regions": lambda d: call(d.meth, d.regions, key_added="assigned"),
    "pp.bin_coverage": lambda d: call(d.meth),
    "pp.concat": lambda d: call(d.halves),
    "pp.filter_cells": lambda d: call(d.meth, min_sites=750 * d.features, copy=True),
    "pp.filter_regions": lambda d: call(d.meth, max_missing=0.85, copy=True),
    "pp.filter_sites": lambda d: call(d.meth, min_cells=60 * d.cells, copy=True),
    "pp.filter_variants": lambda d: call(d.snv, copy=True),
    "pp.qc_metrics": lambda d: call(d.meth),
    "pp.select_regions": lambda d: call(d.meth),
    "tl.correlate": lambda d: call(d.joint),
    "tl.distance_clusters": lambda d: call(d.small.meth),
    "tl.embed": lambda d: call(d.meth),
    "tl.epiclomal": lambda d: call(d.meth, n_starts=10, key_added="other"),
    "tl.kinship": lambda d: call(d.small.meth),
    "tl.lineage": lambda d: call(d.small.meth),
    "tl.nmf": lambda d: call(d.meth),
    "tl.sbm": lambda d: call(d.small.snv),
    "get.correlation": lambda d: call(after(d.joint, "correlate", "correlation")),
    "pl.correlation": lambda d: call(after(d.joint, "correlate", "correlation")),
    "pl.lineage": lambda d: call(after(d.small.meth, "lineage", "lineage")),
}
#: The arguments of those that make, find or take clones.
WITH_CLONES = {
    "datasets.simulate_bisulfite": lambda d: call(d.sizes(), n_loci=1000 * d.features, n_flips=2),
    "datasets.simulate_copy_number": lambda d: call(d.sizes(), n_bins=1000 * d.features),
    "datasets.simulate_epimutations": lambda d: call(200 * d.cells, d.n_clones, n_sites=20_000 * d.features),
    "datasets.simulate_methylation": lambda d: call(**d.meth_options),
    "datasets.simulate_methylation_panel": lambda d: call(2000 * d.cells, d.n_clones, n_clonal=110 * d.features),
    "datasets.simulate_mitochondria": lambda d: call(d.sizes(), n_sites=1000 * d.features),
    "datasets.simulate_variant_reads": lambda d: call(d.sizes(2), n_private=200 * d.features // d.n_clones),
    "pp.merge_cells": lambda d: call(d.snv, "label", 8),
    "tl.copy_number_clones": lambda d: call(d.small.cn),
    "tl.epiclones": lambda d: call(d.small.meth),
    "tl.joint_clones": lambda d: call(d.small.joint),
    "tl.snv_clones": lambda d: call(d.small.panel),
    "tl.assign_clones": lambda d: call(d.small.panel, d.small.panel, key="label", key_added="assigned"),
    "tl.clone_tree": lambda d: call(d.snv, "label"),
    "tl.clone_tree of a panel": lambda d: call(d.panel, "label"),
    "tl.clone_tree of three modalities": lambda d: call(d.joint, "label"),
    "tl.compare": lambda d: call(with_epiclomal(d), "label", "epiclomal"),
    "tl.impute": lambda d: call(d.meth, "label", copy=True),
    "tl.rank_regions": lambda d: call(d.meth, "label"),
    "tl.rank_variants": lambda d: call(d.snv, "label"),
    "tl.refine_with_bulk": lambda d: call(with_epiclomal(d), groupby="epiclomal"),
    "get.blocks": lambda d: call(d.snv, "label"),
    "get.clones": lambda d: call(d.joint, "label"),
    "get.events": lambda d: call(with_tree(d.panel), "label"),
    "get.genotypes": lambda d: call(d.panel, "label"),
    "get.imputed": lambda d: call(d.meth, "label", sites=slice(100)),
    "get.methylation": lambda d: call(d.meth, groupby="label"),
    "get.profiles": lambda d: call(d.panel, "label"),
    "get.rank_regions": lambda d: call(after(d.meth, "rank_regions", "rank_regions", "label")),
    "get.rank_variants": lambda d: call(after(d.snv, "rank_variants", "rank_variants", "label")),
    "get.selection": lambda d: call(with_clones(d)),
    "get.splits": lambda d: call(with_clones(d)),
    "get.tree": lambda d: call(with_tree(d.snv), "label"),
    "metrics.hamming_distance": lambda d: call(
        d.meth.varm["label_profile"], with_epiclomal(d).varm["epiclomal_profile"], **labels(d)
    ),
    "metrics.prevalence_error": lambda d: call(**labels(d)),
    "metrics.uncertainty_true_positive_rate": lambda d: call(with_epiclomal(d)),
    "pl.blocks": lambda d: call(d.snv, "label"),
    "pl.clones": lambda d: call(with_tree(d.joint), "label"),
    "pl.composition": lambda d: call(d.meth, "cell_type", "label"),
    "pl.contingency": lambda d: call(with_epiclomal(d), "label", "epiclomal"),
    "pl.copy_number": lambda d: call(d.cn, "label"),
    "pl.genotypes": lambda d: call(d.panel, "label"),
    "pl.locus": lambda d: call(d.meth, d.regions.index[0], "label"),
    "pl.methylation": lambda d: call(d.meth, "label"),
    "pl.qc": lambda d: call(d.meth, "label"),
    "pl.region_means": lambda d: call(with_epiclomal(d)),
    "pl.selection": lambda d: call(with_clones(d)),
    "pl.tree": lambda d: call(with_tree(d.snv), "label"),
    "sparseclone copy-number": lambda d: command(d, d.small.bin_file, "hmmcopy"),
    "sparseclone methylation": lambda d: command(d, d.small.coverage_files, "bismark"),
    "sparseclone snv": lambda d: command(d, d.small.variant_file, "chisel"),
}
CASES = WITHOUT_CLONES | WITH_CLONES


def check_coverage():
    public = {f"{space}.{name}" for space in spc.__all__ for name in getattr(spc, space).__all__}
    if differing := {*public, "sparseclone"} ^ {*(name.split()[0] for name in CASES), *UNTIMED}:
        raise AssertionError(f"The public functions and the timed ones differ in {sorted(differing)}.")


def run(name, args, kwargs):
    """Call a function or a command, and render a plot."""
    function, *words = name.split()
    if function == "sparseclone":
        with redirect_stdout(io.StringIO()):
            if main([*words, *map(str, args)]):
                raise RuntimeError(f"{name} failed.")
        return
    space, function = function.split(".")
    result = getattr(getattr(spc, space), function)(*args, **kwargs)
    if space == "pl":
        result.figure.canvas.draw()


inputs = cache(Inputs)


def seconds(name, seed, **size):
    arguments = CASES[name](inputs(seed, **size))
    start = time.perf_counter()
    run(name, *arguments)
    elapsed = time.perf_counter() - start
    plt.close("all")
    return elapsed


def measure(seed, name):
    check_coverage()
    matplotlib.use("agg")
    seconds(name, seed + 1)  # The first call imports and compiles. Its data differ, so that no result can be reused.
    usual, sizes = seconds(name, seed), ["cells", "features", *["clones"] * (name in WITH_CLONES)]
    growth = {f"Growth with {size}": Amount(seconds(name, seed, **{size: 10}) / max(usual, FLOOR)) for size in sizes}
    return {"Seconds": Amount(usual)} | growth


TABLES = [Table("functions", {name: Row(measure, name) for name in CASES}, seeds=1, heading="Function", timed=True)]
