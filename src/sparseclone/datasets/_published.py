"""Published data, downloaded once into a cache."""

import warnings
from itertools import chain

import numpy as np
import pandas as pd
from anndata import AnnData, OldFormatWarning, read_h5ad
from mudata import MuData
from scipy import sparse

from .._data.keys import ALT, CHROM, COUNTS, END, METHYLATED, POS, REGION, START, TOTAL
from .._modalities.registry import CN, SNV

_EPICLOMAL = "shahcompbio/Epiclomal/b49b2515cb778909b9a0ed361e9dff69a58659a4/paper_experiments/process_real_data"
_SMALLWOOD = f"{_EPICLOMAL}/Smallwood2014/process_Smallwood2014/epiclomal_input/0_0.95_10000"
_CHISEL = "raphael-group/chisel-data/a9df050179fe9b303d4a9546bb51ffdb29a17bf9/patientS0"
_SCPHYLO = "faridrashidi/scphylo-tools/de9725fb4df1e8baa0048c9f6b4aa077ddf4b639/src/scphylo/datasets/real"

#: The SHA-256 of each cached file, and its place on GitHub.
_FILES = {
    "smallwood2014_methylation.tsv.gz": (
        "142645a2974bde95080ca5eaedcf282c630afad91eb264cc30f3b984c0fb09e4",
        f"{_SMALLWOOD}/input_Epiclomal_process_Smallwood2014.tsv.gz",
    ),
    "smallwood2014_regions.tsv.gz": (
        "c3ef4d3f6e69589e6c0cf40ce1dc487ff536624b9f0d67ed5bb234ab891776cb",
        f"{_SMALLWOOD}/regionIDs_input_Epiclomal_process_Smallwood2014.tsv.gz",
    ),
    "smallwood2014_labels.tsv.gz": (
        "e20e97a1cb1e4a6d64b7a4726190b92cedd1436d19e9e3eb45c349613d631eb5",
        f"{_EPICLOMAL}/Smallwood2014/data_Smallwood2014/true_clone_membership.txt.gz",
    ),
    "s0_cellmutations.tsv.gz": (
        "8f9b3841555a6ab94efedb86ab699f04fdfb281c47808dd575b06b3f79361937",
        f"{_CHISEL}/snvs/cellmutations.tsv.gz",
    ),
    "s0_mapping.tsv.gz": (
        "100f18eed376309f2dd712ee3a5ce01c3c6053fc4aabc11add47586c3811eb89",
        f"{_CHISEL}/clones/all/mapping.tsv.gz",
    ),
    "ov2295_snv.h5ad": (
        "2354e1076dc0e52bbca2213f49cf89e856e8c9206a8aeff96ccc915041933a69",
        f"{_SCPHYLO}/ovarian.h5ad.gz",
    ),
    "ov2295_bins.tsv": (
        "43d4290dc88cc8a58c61927d745496d89dbb9cd5840299d02c8427983a48be8d",
        "elkebir-group/phertilizer_data/9739aa1014c5baae6f64d57249964cbcbfe0c20a/DLP_data/binned_read_counts.merged.tsv",
    ),
}


def _fetch(name: str) -> str:
    """Return the path of a checked file in the cache, which ``SPARSECLONE_DATA`` moves."""
    import pooch

    digest, place = _FILES[name]
    cache = pooch.create(
        pooch.os_cache("sparseclone"),
        base_url="",
        env="SPARSECLONE_DATA",
        registry={name: f"sha256:{digest}"},
        urls={name: f"https://raw.githubusercontent.com/{place}"},
    )
    return cache.fetch(name, progressbar=True)


def _sites(names: pd.Index, *fields: str) -> pd.DataFrame:
    """Split names such as ``1:100:C:T`` into the chromosome, a coordinate and any alleles."""
    columns = [CHROM, *fields]
    var = pd.DataFrame(names.str.split(":").tolist(), names.rename(None), columns)
    return var.astype(dict.fromkeys(columns, "category") | {fields[0]: np.int64})


def smallwood2014() -> AnnData:
    """Load the 32 mouse embryonic stem cells of Smallwood et al. (2014), as Epiclomal's authors prepared them.

    The first call downloads under 1 MB. The environment variable ``SPARSECLONE_DATA`` moves the cache.

    Returns
    -------
    32 cells × 9,981 CpGs in 421 regions (``var["region"]``), with one call per observed CpG in
    ``layers["methylated"]`` and ``layers["total"]``. ``obs["label"]`` is from Epiclomal's authors: ``"1"`` for the
    cells grown in 2i and two like them, ``"2"`` for the other serum cells.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.smallwood2014()  # doctest: +SKIP
    """
    calls, regions, labels = (
        pd.read_csv(_fetch(f"smallwood2014_{part}.tsv.gz"), sep="\t", index_col=0)
        for part in ("methylation", "regions", "labels")
    )
    var, values = _sites(calls.columns, POS), calls.to_numpy(float)
    region = np.repeat(np.arange(len(regions)), regions["end"] - regions["start"] + 1)
    var[REGION] = pd.Categorical(regions.index.astype(str)[region])
    layers = {METHYLATED: values == 1, TOTAL: ~np.isnan(values)}
    return AnnData(
        obs=labels["epigenotype_id"].loc[calls.index].astype(str).astype("category").to_frame("label"),
        var=var,
        layers={name: sparse.csr_matrix(layer, dtype=np.uint16) for name, layer in layers.items()},
    )


def breast_s0() -> AnnData:
    """Load the SNVs of breast tumour S0 (10x Genomics, 0.03×), as called by Zaccaria and Raphael for CHISEL.

    Only tumour cells are kept, and only the SNVs seen in them and in no diploid cell. The first call downloads 3 MB.
    The environment variable ``SPARSECLONE_DATA`` moves the cache.

    Returns
    -------
    4,085 cells × 10,551 SNVs with ``layers["alt"]``. ``obs`` holds the ``label`` (eight copy-number clones, from
    CHISEL's authors), its ``branch`` of their tree (left or right), and the tumour ``section``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.breast_s0()  # doctest: +SKIP
    """
    clone = pd.read_csv(_fetch("s0_mapping.tsv.gz"), sep="\t", index_col=0, na_values="None")["CLONE"]
    table = pd.read_csv(_fetch("s0_cellmutations.tsv.gz"), sep="\t", dtype=str)
    carriers = table["HARBORING_CELLS"].str.split(",")
    rows = clone.index.get_indexer(list(chain.from_iterable(carriers)))
    columns = np.repeat(np.arange(len(table)), carriers.str.len())[rows >= 0]
    seen = sparse.csr_matrix((np.ones(len(columns), bool), (rows[rows >= 0], columns)), (len(clone), len(table)))

    diploid = (clone == "Clone2535").to_numpy()
    tumour = clone.notna().to_numpy() & ~diploid
    somatic = (seen[diploid].getnnz(axis=0) == 0) & (seen[tumour].getnnz(axis=0) > 0)
    obs = clone[tumour].rename_axis(None).to_frame("label")
    obs["branch"] = np.where(obs["label"].isin(["Clone401", "Clone484"]), "left", "right")
    obs["section"] = obs.index.str[0]
    names = pd.Index(table["#CHR"].str.cat(table[["START", "REF", "ALT"]], sep=":"))
    return AnnData(
        obs=obs.astype("category"),
        var=_sites(names[somatic], POS, "ref", "alt"),
        layers={ALT: seen[tumour][:, somatic].astype(np.uint16)},
    )


def ov2295() -> MuData:
    """Load three cell lines of one ovarian cancer, sequenced with DLP+ by Laks et al. (2019; CC BY 4.0).

    The first call downloads 21 MB. The environment variable ``SPARSECLONE_DATA`` moves the cache.

    Returns
    -------
    A MuData of two modalities.

    ``snv``
        891 cells × 14,068 SNVs with ``layers["alt"]`` and ``layers["total"]``. ``obs`` holds the ``label`` (nine
        copy-number clones, from Laks et al.), its ``clade`` (five), and the cell line as ``sample``.
        ``uns["newick"]`` is their tree.
    ``cn``
        890 cells × 633 bins of 5 Mb with raw reads in ``layers["counts"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.ov2295()  # doctest: +SKIP
    """
    with warnings.catch_warnings(action="ignore", category=OldFormatWarning):
        source = read_h5ad(_fetch("ov2295_snv.h5ad"))
    obs = source.obs["clone_id"].astype(str).to_frame("label")
    obs["clade"] = obs["label"].map({clone: clade for clade in ("AB", "CD", "EF", "GH", "I") for clone in clade})
    obs["sample"] = obs.index.str.split("-").str[0]
    snv = AnnData(
        obs=obs.astype("category"),
        var=_sites(source.var_names, POS, "ref", "alt"),
        layers={
            ours: sparse.csr_matrix(np.nan_to_num(source.layers[theirs]).astype(np.uint16))
            for ours, theirs in ((ALT, "mutant"), (TOTAL, "total"))
        },
        uns={"newick": "(((A,B),(C,D)),((E,F),((G,H),I)));"},
    )
    counts = pd.read_csv(_fetch("ov2295_bins.tsv"), sep="\t", index_col=0)
    counts = counts.loc[obs.index.intersection(counts.index, sort=False)].rename_axis(None)
    bins = _sites(counts.columns, START)
    bins[END] = bins[START] + 5_000_000 - 1
    cn = AnnData(obs=counts[[]], var=bins, layers={COUNTS: counts.to_numpy(np.uint32)})
    return MuData({SNV: snv, CN: cn})
