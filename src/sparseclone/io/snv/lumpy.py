"""Read structural variants from LUMPY's BEDPE, whose evidence lines name cells."""

import re
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from ..._data.keys import ALT, CHROM, POS
from ..._text.stream import fail, sorted_codes, text_lines
from ..._utils.files import PathArg
from ..._utils.progress import logger
from ..._utils.types import Ints
from .._cell_files import existing
from .variant_counts import VariantCounts, layer_from_entries, variant_table
from .vcf import Records

_CALL_FIELDS, _EVIDENCE_FIELDS = 15, 13


def _confident(ids: pd.Series, genotypes: PathArg, min_quality: float) -> Ints:
    """Return the calls to which SVTyper gives the first sample, the tumour, a quality above the least."""
    records = Records(Path(genotypes))
    if "SQ" not in records.numbers:
        fail(genotypes, None, "the header declares no FORMAT/SQ; is this SVTyper's output?")
    typed, passed = set(), set()
    with closing(iter(records)) as lines:
        for _, record in lines:
            typed.add(call := (record.ID or ".").split("_")[0])  # Breakends are 7_1 and 7_2.
            if "SQ" in record.FORMAT and record.format("SQ")[0, 0] > min_quality:
                passed.add(call)
    if len(ids) and typed and not ids.isin(typed).any():
        fail(genotypes, None, f"its IDs, such as {min(typed)!r}, are not those of LUMPY's calls, such as {ids[0]!r}.")
    kept = np.flatnonzero(ids.isin(passed))
    if len(ids) and not len(kept):
        logger.warning(
            "%s: no call has an SQ above %g in %s, the first sample.", genotypes, min_quality, records.samples[0]
        )
    return kept


def _call(path: Path, number: int, fields: list[str]) -> tuple[tuple, int]:
    """Return a call's row of ``var``, with each breakpoint at its interval's middle, and its number of reads."""
    if len(fields) < _CALL_FIELDS - 2 or not fields[10].startswith("TYPE:") or not fields[11].startswith("IDS:"):
        advice = f"run LUMPY with -b -e, which writes {_CALL_FIELDS} and lists each call's reads"
        fail(path, number, f"this is no LUMPY call with evidence: it has {len(fields)} columns; {advice}.")
    bounds = [fields[at] for at in (1, 2, 4, 5)]
    if not all(re.fullmatch(r"-?\d{1,10}", bound) for bound in bounds):
        fail(path, number, f"the coordinates {bounds} are not whole numbers.")
    left, right = ((int(start) + int(end)) // 2 + 1 for start, end in (bounds[:2], bounds[2:]))
    n_reads = sum(int(count) for count in re.findall(r",(\d+)(?:;|$)", fields[11]))
    return (fields[6], fields[0], left, fields[3], right, fields[10][5:], fields[8] + fields[9]), n_reads


def read_lumpy(path: Path, *, genotypes: PathArg | None = None, min_quality: float | None = None) -> VariantCounts:
    """Count each cell's supporting reads for each call."""
    if min_quality is not None and genotypes is None:
        raise ValueError("min_quality needs SVTyper's VCF as genotypes=.")
    calls, lines, promised, cells, variants = [], [], [], [], []
    for number, line in text_lines(existing(path)):
        if re.match(r"#|track\s|browser\s|chrom1?\t", line):
            continue
        fields = line.strip().split("\t")
        if not line.startswith("\t"):
            call, n_reads = _call(path, number, fields)
            calls.append(call)
            lines.append(number)
            promised.append(n_reads)
        elif not calls or len(fields) < _EVIDENCE_FIELDS - 1:
            fail(path, number, f"an evidence line follows a call and has {_EVIDENCE_FIELDS} columns; is it cut short?")
        else:
            cells.append(fields[0])
            variants.append(len(calls) - 1)
    variant = np.array(variants, np.int64)
    found = np.bincount(variant, minlength=len(calls))
    for at in np.flatnonzero(found != promised)[:1]:
        advice = "is the file cut short, or was LUMPY run without -e?"
        fail(path, lines[at], f"the call has {promised[at]} reads, but {found[at]} evidence lines follow; {advice}")
    table = pd.DataFrame(calls, columns=["id", CHROM, POS, "chrom2", "pos2", "type", "strands"])
    cell, names = sorted_codes(pl.Series(cells, dtype=pl.String))
    alt = layer_from_entries(cell, variant, np.ones_like(variant), (len(names), len(table)))
    if genotypes is not None:
        kept = _confident(table["id"], genotypes, min_quality or 0)
        table, alt = table.iloc[kept], alt[:, kept]
    return VariantCounts(names, variant_table(table.drop(columns="id"), table["id"]), {ALT: alt})
