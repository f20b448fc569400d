"""Gene annotations."""

import csv
import re
from os import fspath

import pandas as pd

from .._utils.columns import CHROM, END, START
from .intervals import Intervals, read_intervals

_NAME_COLUMNS = ("gene", "gene_name", "gene_symbol", "symbol", "gene_id", "name")


def read_genes(source: Intervals, names: pd.Index) -> pd.DataFrame:
    """Return the extent of those genes of a GTF, GFF, BED file or table that are in ``names``, indexed by name.

    Of the annotation's columns of names and its index, the one that matches the most is used.
    """
    if not isinstance(source, pd.DataFrame):
        is_gtf = re.search(r"\.(gtf|gff3?)(\.gz)?$", fspath(source), re.IGNORECASE)
        source = _read_gtf(fspath(source)) if is_gtf else read_intervals(source)
    choices = [source.index, *(pd.Index(source[name]) for name in source if str(name).lower() in _NAME_COLUMNS)]
    choices += [choice.astype(str).str.replace(r"\.\d+$", "", regex=True) for choice in choices]
    own = max(choices, key=lambda choice: names.isin(choice).sum())
    if not (found := own.isin(names)).any():
        raise ValueError(
            f"The annotation names genes like {choices[-1][:2].tolist()}, but the data like {names[:2].tolist()}; "
            "they have none in common."
        )
    genes = read_intervals(source[found]).set_axis(own[found])
    on_first = genes[CHROM] == genes.groupby(level=0)[CHROM].transform("first")
    return genes[on_first].groupby(level=0, sort=False).agg({CHROM: "first", START: "min", END: "max"})


def _read_gtf(path: str) -> pd.DataFrame:
    columns = [CHROM, "source", "feature", START, END, "score", "strand", "frame", "attributes"]
    with pd.read_csv(path, sep="\t", names=columns, dtype=str, quoting=csv.QUOTE_NONE, chunksize=200_000) as chunks:
        rows = pd.concat(chunk[chunk["feature"].isin(["gene", "transcript"])] for chunk in chunks)
    if rows.empty:
        raise ValueError(f"{path} has no lines of the type 'gene' or 'transcript'.")
    return rows[[CHROM, END]].assign(
        start=pd.to_numeric(rows[START]) - 1,
        gene_id=rows["attributes"].str.extract(r'gene_id[ =]"?([^";]+)', expand=False),
        gene_name=rows["attributes"].str.extract(r'(?:gene_name|\bName)[ =]"?([^";]+)', expand=False),
    )
