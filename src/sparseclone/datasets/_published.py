"""Published data, downloaded once into a cache."""

import warnings
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData, OldFormatWarning, read_h5ad
from mudata import MuData
from scipy import sparse

from .. import io
from .._data.keys import ALT, CHROM, COUNTS, END, METHYLATED, POS, REGION, START, TOTAL
from .._modalities.registry import CN, SNV


@cache
def _registry() -> dict[str, tuple[str, str]]:
    """Return the hash and the address of each file."""
    lines = Path(__file__).with_name("registry.txt").read_text(encoding="utf-8").splitlines()
    return {name: (digest, url) for name, digest, url in map(str.split, lines)}


def _fetch(name: str) -> str:
    """Return the path of a checked file in the cache, which ``SPARSECLONE_DATA`` moves."""
    import pooch

    digest, url = _registry()[name]
    store = pooch.create(
        pooch.os_cache("sparseclone"), base_url="", env="SPARSECLONE_DATA", registry={name: digest}, urls={name: url}
    )
    return store.fetch(name, progressbar=True)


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
    bins[START] -= 1
    bins[END] = bins[START] + 5_000_000
    cn = AnnData(obs=counts[[]], var=bins, layers={COUNTS: counts.to_numpy(np.uint32)})
    return MuData({SNV: snv, CN: cn})


def aml(sample: str = "AML-59-001") -> MuData:
    """Load one acute myeloid leukaemia, sequenced on a Tapestri panel by Morita et al. (2020).

    The tables are those that COMPASS's authors prepared. The first call for a sample downloads about 1 MB.
    The environment variable ``SPARSECLONE_DATA`` moves the cache.

    Parameters
    ----------
    sample
        The first sample of a patient with an odd number, from ``"AML-01-001"`` to ``"AML-123-001"``. The ending
        ``-001`` may be left out.

    Returns
    -------
    A MuData of two modalities, with the same cells.

    ``snv``
        ``layers["alt"]`` and ``layers["total"]``. ``var`` names each variant by ``gene`` and ``change``, and
        ``validated`` says whether Morita et al. confirmed it with another assay.
    ``cn``
        The reads in each gene's amplicons, in ``layers["counts"]``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.datasets.aml("AML-59")  # doctest: +SKIP
    """
    name = sample if f"aml/{sample}_variants.csv" in _registry() else f"{sample}-001"
    if f"aml/{name}_variants.csv" not in _registry():
        raise ValueError(f"sample must name an odd-numbered patient, from 'AML-01' to 'AML-123'; got {sample!r}.")
    snv = io.read_snv(_fetch(f"aml/{name}_variants.csv"), format="compass")
    cn = io.read_copy_number(_fetch(f"aml/{name}_regions.csv"), format="compass")
    known = pd.read_csv(_fetch("aml/mutations.csv"), dtype=str, keep_default_na=False)
    known = known[(known["sample ID"] == name) & (known["validated"] == "yes")].replace("-", "")
    sites = known["chr"].str.cat(known[["start", "ref allele", "alt allele"]], sep=":")
    snv.var["validated"] = snv.var_names.isin(sites)
    return MuData({SNV: snv, CN: cn})


def mito_kim() -> AnnData:
    """Load the mitochondrial variants of a kidney cancer's cells (Kim et al. 2016), as MQuad's authors chose them.

    The first call downloads 1 MB. The environment variable ``SPARSECLONE_DATA`` moves the cache.

    Returns
    -------
    121 cells × 146 variants with ``layers["alt"]`` and ``layers["total"]``. ``obs["label"]`` is the tissue: the
    patient's metastasis, or a xenograft (PDX) of the metastasis or of the primary tumour.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.datasets.mito_kim()  # doctest: +SKIP
    """
    alt, *_ = (_fetch(f"kim/passed_{name}") for name in ("ad.mtx", "dp.mtx", "variant_names.txt"))
    adata = io.read_snv(alt, format="mquad")
    adata.obs["label"] = pd.Categorical(np.repeat(["PDX mRCC", "PDX pRCC", "Pt mRCC"], [37, 48, 36]))
    return adata


def vireo_donors() -> tuple[AnnData, Path]:
    """Load cells of four donors, which vireo's authors pooled in silico, and the donors' genotypes.

    The first call downloads 1 MB. The environment variable ``SPARSECLONE_DATA`` moves the cache.

    Returns
    -------
    The cells, and the path of a VCF with the genotypes. There are 952 cells × 3,784 SNPs with ``layers["alt"]`` and
    ``layers["total"]``. ``obs["label"]`` is the donor, from ``donor1`` to ``donor4`` in the VCF's order, and is
    missing for doublets of two donors. ``obs["doublet"]`` is ``singlet``, ``same_donor`` or ``cross_donor``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata, genotypes = spc.datasets.vireo_donors()  # doctest: +SKIP
    """
    adata = io.read_snv(_fetch("vireo/cells.cellSNP.vcf.gz"), format="vcf")
    ending = adata.obs_names.str.extract(r"-(?P<donor>\d)(?P<kind>[SD]?)$")
    adata.obs["label"] = pd.Categorical(("donor" + ending["donor"]).where(ending["kind"] != "D"))
    adata.obs["doublet"] = pd.Categorical(ending["kind"].map({"": "singlet", "S": "same_donor", "D": "cross_donor"}))
    return adata, Path(_fetch("vireo/donors.cellSNP.vcf.gz"))


def methscan_cells() -> Path:
    """Download the 30 cells of MethSCAn's tutorial, as Bismark coverage files.

    Their origin is not documented, and they have no labels. The first call downloads 85 MB. The environment variable
    ``SPARSECLONE_DATA`` moves the cache.

    Returns
    -------
    The folder, for :func:`~sparseclone.io.read_methylation` with ``format="bismark"``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> adata = spc.io.read_methylation(spc.datasets.methscan_cells(), format="bismark")  # doctest: +SKIP
    """
    files = [_fetch(name) for name in _registry() if name.startswith("methscan/")]
    return Path(files[0]).parent
