"""Say in which region each CpG lies."""

from .._data.keys import REGION
from .._data.target import Data, Target
from .._genome.intervals import Intervals, first_region, read_intervals
from .._utils.docs import shared_docs
from .._utils.progress import logger


@shared_docs
def assign_regions(
    data: Data, regions: Intervals, *, mod: str | None = None, key_added: str = REGION, copy: bool = False
) -> Data | None:
    """Assign each CpG to a region, such as a CpG island or a promoter.

    Chromosomes are matched by name, in any order, and ``chr1`` equals ``1``. A CpG in overlapping regions goes to the
    one that is listed first.

    Parameters
    ----------
    {data}
    regions
        A BED file, or a table with ``chrom``, ``start`` and ``end`` in BED's coordinates (0-based, half-open).
        Names come from the file's fourth column, or from the table's ``name`` column or index.
    {mod}
    key_added
        The ``var`` column to write.
    {copy}

    Returns
    -------
    Writes ``var["region"]``: the region's name, missing for a CpG outside all regions.

    Examples
    --------
    >>> import anndata as ad, pandas as pd, sparseclone as spc
    >>> adata = ad.AnnData(var=pd.DataFrame({"chrom": "chr1", "pos": [100, 101, 200]}, index=["a", "b", "c"]))
    >>> spc.pp.assign_regions(adata, pd.DataFrame({"chrom": ["1"], "start": [100], "end": [200], "name": ["island"]}))
    >>> adata.var["region"].tolist()
    [nan, 'island', 'island']
    """
    target = Target(data, mod=mod, copy=copy)
    region = first_region(target.adata.var, read_intervals(regions))
    target.writable().var[key_added] = region
    logger.info(
        "Wrote var[%r]: %d features lie in %d regions.", key_added, region.notna().sum(), len(region.categories)
    )
    return target.finish()
