"""Read all assays of Mission Bio's ``.h5`` file."""

from pathlib import Path

import pandas as pd
from anndata import AnnData
from mudata import MuData

from .._genome.intervals import unique_names
from .._modalities.registry import CN, SNV
from .._text.stream import fail
from .._utils.files import PathArg
from ._cell_files import Sheet, cell_table, with_own_columns
from .copy_number.amplicons import read_amplicons
from .copy_number.grid import compact
from .snv.tapestri import AMPLICONS, PROTEINS, VARIANTS, assay_names, open_assay, read_variants


def _proteins(path: Path, sheet: Sheet | None) -> AnnData:
    with open_assay(path, PROTEINS) as assay:
        obs = with_own_columns(cell_table(assay.cells, sheet), assay.obs)
        return AnnData(compact(assay.read_counts()), obs=obs, var=pd.DataFrame(index=unique_names(assay.ids)))


def read_tapestri(path: PathArg, *, sample_sheet: Sheet | None = None, variants: PathArg | None = None) -> MuData:
    """Read the variants, amplicons and proteins of a Tapestri run.

    Parameters
    ----------
    path
        Mission Bio's ``.h5`` file.
    sample_sheet
        A CSV or TSV file, or a table, whose columns go to ``obs``. It names cells in a column ``cell``, or its first.
    variants
        A VCF, or a list of names such as ``chr1:115256513:G/A``. Only these variants are read.

    Returns
    -------
    A MuData with those of these modalities that the file has.

    ``snv``
        Cells × variants, as from :func:`read_snv`.
    ``cn``
        Cells × amplicons, as from :func:`read_copy_number`.
    ``protein``
        Cells × antibodies, with their raw reads in ``X``.

    Examples
    --------
    >>> import sparseclone as spc
    >>> mdata = spc.io.read_tapestri("sample.dna+protein.h5")  # doctest: +SKIP
    """
    source = Path(path).expanduser()
    readers = {
        VARIANTS: (SNV, lambda: read_variants(source, variants=variants).to_anndata(sample_sheet)),
        AMPLICONS: (CN, lambda: read_amplicons(source, sample_sheet)),
        PROTEINS: ("protein", lambda: _proteins(source, sample_sheet)),
    }
    if not readers.keys() & (present := assay_names(source)):
        fail(path, None, f"it has none of the assays {list(readers)}, only {present}.")
    return MuData({name: read() for assay, (name, read) in readers.items() if assay in present})
