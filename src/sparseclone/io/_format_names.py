"""Resolve the name that a user gives to a format."""

import re
from collections.abc import Collection

#: Other names by which the formats are known.
_ALIASES = {
    "bismark": "bismark_cov bismark_coverage",
    "bismark_report": "cytosine_report bismark_cytosine_report cpg_report cx_report",
    "allc": "allcools methylpy",
    "bedmethyl": "encode",
    "cgmap": "bsseeker2",
    "cellsnp": "cellsnp_lite",
    "vcf": "bcf",
    "chisel": "mutator chisel_mutator chisel_calls",
    "lumpy": "bedpe",
    "10x": "tenx",
    "freec": "control_freec",
    "mgatk": "maegatk",
    "genotypes": "scite bnpc",
    "tapestri": "mission_bio",
}


def format_name(format: object, known: Collection[str], *, columns: bool = False) -> str:
    """Return the known name that ``format`` spells, in any case. ``columns`` says that a dict would do as well."""
    spelled = re.sub(r"[- ]", "_", str(format).lower())
    for name in known:
        if spelled in (name, *_ALIASES.get(name, "").split()):
            return name
    raise ValueError(f"format must be one of {list(known)}{' or a dict of columns' * columns}; got {format!r}.")
