"""Read the output of variant callers."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from anndata import AnnData

from ..._text.stream import ContentError, fail
from ..._utils.files import PathArg
from .._cell_files import Sheet
from .._format_names import format_name
from .compass import read_compass
from .genotypes import read_genotypes
from .long_tables import CHISEL, PHERTILIZER, read_chisel_cells, read_columns, read_pairs
from .lumpy import read_lumpy
from .matrix_market import read_depths, read_vartrix
from .mgatk import read_mgatk
from .tapestri import read_variants
from .variant_counts import VariantCounts
from .vcf import read_vcf

READERS: dict[str, Callable[..., VariantCounts]] = {
    "cellsnp": partial(read_depths, "cellSNP.tag.AD.mtx"),
    "mquad": partial(read_depths, "passed_ad.mtx"),
    "vartrix": read_vartrix,
    "vcf": read_vcf,
    "chisel": partial(read_columns, columns=CHISEL, width=6),
    "chisel_cells": read_chisel_cells,
    "phertilizer": partial(read_columns, columns=PHERTILIZER, width=6),
    "sbmclone": read_pairs,
    "lumpy": read_lumpy,
    "compass": read_compass,
    "genotypes": read_genotypes,
    "mgatk": read_mgatk,
    "tapestri": read_variants,
}


def read_snv(
    path: PathArg,
    *,
    format: str | Mapping[str, int | str],
    sample_sheet: Sheet | None = None,
    mode: str | None = None,
    ref_matrix: PathArg | None = None,
    variants: PathArg | None = None,
    barcodes: PathArg | None = None,
    genotypes: PathArg | None = None,
    min_quality: float | None = None,
    shape: tuple[int, int] | None = None,
    transpose: bool | None = None,
) -> AnnData:
    """Read the reads that support each variant in each cell.

    Files may be plain or gzipped. See :doc:`/formats` for each format.

    Parameters
    ----------
    path
        The file, or the output folder of cellsnp-lite, MQuad or mgatk.
    format
        ``"cellsnp"``, ``"vartrix"``, ``"vcf"`` (multi-sample, or BCF), ``"tapestri"`` (Mission Bio's ``.h5``),
        ``"compass"``, ``"mgatk"`` (or maegatk), ``"mquad"``, ``"genotypes"`` (a matrix of calls, as for SCITE and
        BnpC), ``"chisel"`` (Mutator's table), ``"chisel_cells"`` (``cellmutations.tsv``), ``"phertilizer"``,
        ``"sbmclone"`` or ``"lumpy"``. For any other long table, a dict from what a column holds to its 0-based index
        or its heading: ``cell``; ``chrom`` with ``pos`` (1-based) or ``start`` (0-based), or a ``variant`` name;
        optionally ``ref_base`` and ``alt_base``; and the reads, ``alt`` with ``total`` or ``ref``.
    sample_sheet
        A CSV or TSV file, or a table, whose columns go to ``obs``. It names cells in a column ``cell``, or its first.
    mode
        VarTrix's scoring method, which its file does not tell: ``"coverage"``, ``"consensus"`` or ``"alt_frac"``.
        The last two give one read for each allele that was seen.
    ref_matrix
        VarTrix's matrix of reference reads. It implies ``mode="coverage"``.
    variants
        A VCF or a list of names. For a matrix that does not name its variants, it does: the VCF that VarTrix was
        given, or its ``--out-variants`` file; without it they are numbered. For ``"tapestri"`` and ``"mgatk"``, only
        these variants are read.
    barcodes
        A list that names the cells of a matrix, such as the one that VarTrix was given. Without it, they are numbered.
    genotypes
        SVTyper's VCF for LUMPY's calls. Calls are kept if the first sample's ``SQ`` is above `min_quality`.
    min_quality
        See `genotypes`; 0 by default.
    shape
        The numbers of cells and mutations of SBMClone's matrix, which otherwise ends at the highest indices.
    transpose
        Whether a matrix of ``"genotypes"`` has a row per cell. By default its rows are mutations, unless its names
        show otherwise.

    Returns
    -------
    An AnnData of cells × variants with ``layers["alt"]``, ``layers["total"]`` if the format counts other reads too,
    and ``chrom``, ``pos`` (1-based), ``ref`` and ``alt`` in ``var`` as far as it gives them.
    For ``"genotypes"``, ``uns["genotype_calls"]`` is true and the layers count calls, not reads.

    Examples
    --------
    >>> import pathlib, tempfile, sparseclone as spc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "reads.csv")).write_text("AACG,chr1,1042,2,5")
    ...     adata = spc.io.read_snv(path, format={"cell": 0, "chrom": 1, "pos": 2, "alt": 3, "total": 4})
    >>> adata.to_df("alt")
          chr1:1042
    AACG          2
    """
    source = Path(path).expanduser()
    reader: Callable[..., VariantCounts]
    if isinstance(format, Mapping):
        reader = partial(read_columns, columns=format)
    else:
        reader = READERS[format_name(format, READERS, columns=True)]
    given: dict[str, object] = {"mode": mode, "ref_matrix": ref_matrix, "variants": variants, "barcodes": barcodes}
    given |= {"genotypes": genotypes, "min_quality": min_quality, "shape": shape, "transpose": transpose}
    options = {name: value for name, value in given.items() if value is not None}
    if foreign := options.keys() - inspect.signature(reader).parameters.keys():
        raise ValueError(f"{' and '.join(sorted(foreign))} cannot be used with format={format!r}.")
    try:
        reads = reader(source, **options)
    except ContentError as error:
        readers = READERS | {"vartrix": partial(read_vartrix, mode="coverage")}
        others = [name for name in READERS if READERS[name] is not reader]
        raise error.fitting(others, lambda name: len(readers[name](source).cells)) from None
    if not reads.cells:
        fail(source, None, "the file holds no cells.")
    return reads.to_anndata(sample_sheet)
