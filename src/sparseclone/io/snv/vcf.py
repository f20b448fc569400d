"""Read allele counts from a multi-sample VCF or BCF."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from cyvcf2 import VCF
from cyvcf2.cyvcf2 import set_htslib_log_level

from ..._data.keys import ALT, CHROM, POS, TOTAL
from ..._text.stream import check_names, fail, text_blocks, text_lines
from ..._utils.files import PathArg, scratch_folder
from ..._utils.progress import counted, progress
from ..._utils.types import Ints
from .._cell_files import existing
from .variant_counts import FILTER, REF, VariantCounts, layer_from_entries, variant_table

#: The genotypes that htslib is handed at a time.
BATCH_GENOTYPES = 2**21

_FIXED = 9
_NO_ALLELE = ("*", "<*>", "<NON_REF>", "<X>")
#: htslib's values for "missing" and "end of a short vector" lie below this.
_SENTINELS = np.iinfo(np.int32).min + 8
_VECTOR_END = np.iinfo(np.int32).min + 1
#: The tags of alt reads (AO is freebayes's, NV is Platypus's), each with those that may give the other reads.
_COMPANIONS = {"AD": ("DP", "RD"), "AO": ("RO", "DP"), "NV": ("NR",)}
#: Those of them that count the reference's reads. The others count all reads.
_REFERENCE_TAGS = ("RD", "RO")


@contextmanager
def _quiet_htslib() -> Iterator[None]:
    """Keep htslib from printing what our errors say with the file and the line."""
    set_htslib_log_level(0)
    try:
        yield
    finally:
        set_htslib_log_level(3)


class Records:
    """The records of a file as cyvcf2 parses them, each with its line (`None` in a BCF).

    htslib passes over some damage in silence and knows no line numbers. So text goes through our own checks first,
    and reaches htslib in tidy batches.
    """

    def __init__(self, path: Path) -> None:
        self.path = existing(path)
        self.binary = next(text_blocks(self.path, 4), b"").startswith(b"BCF\x02")
        if self.binary:
            with closing(VCF(str(self.path))) as file:
                header = file.raw_header.splitlines()
        else:
            header = self._text_header()
        self.formats = [line for line in header if line.startswith("##FORMAT=")]
        #: How many values the header declares for each FORMAT tag.
        self.numbers = {
            tag[1]: number[1]
            for line in self.formats
            if (tag := re.search(r"[<,]ID=([^,>]+)", line)) and (number := re.search(r"[<,]Number=([^,>]+)", line))
        }
        self.columns = header[-1].rstrip("\t").split("\t")
        self.samples = check_names(self.path, self.columns[_FIXED:], "cell")
        if not self.samples:
            fail(self.path, None, "the VCF has no sample columns; they follow FORMAT, separated by tabs.")

    def _text_header(self) -> list[str]:
        header = []
        for number, line in text_lines(self.path):
            header.append(line.strip())
            if line.lstrip().startswith("#CHROM"):
                return header
            if not line.lstrip().startswith("#"):
                fail(self.path, number, "this is not a VCF: no #CHROM line comes before the records.")
        fail(self.path, None, "this is not a VCF: it has no #CHROM line.")

    def __iter__(self) -> Generator[tuple[int | None, Any]]:
        with _quiet_htslib():
            if self.binary:
                yield from self._parse(self.path, None)
                return
            lines = (entry for entry in text_lines(self.path, ends=True) if not entry[1].lstrip().startswith("#"))
            with scratch_folder() as scratch:
                for batch in batched(lines, max(1, BATCH_GENOTYPES // (len(self.samples) + 100))):
                    header = ["##fileformat=VCFv4.2", *self.formats, "\t".join(self.columns)]
                    tidy = [*header, *(self._check(*entry) for entry in batch), ""]
                    (scratch / "batch.vcf").write_bytes("\n".join(tidy).encode())
                    yield from self._parse(scratch / "batch.vcf", [number for number, _ in batch])

    def _check(self, number: int, line: str) -> str:
        ended, line = line.endswith(("\n", "\t")), line.strip()
        if line.endswith(">"):
            line = re.sub(r"\t<[012X]+>$", "", line)  # MonoVar sums up the genotypes in a last, unnamed column.
        if (found := line.count("\t") + 1) != len(self.columns):
            fail(self.path, number, f"found {found} columns where the header has {len(self.columns)}; is it cut short?")
        fields = line.split("\t", _FIXED - 1)
        if not fields[1].isdecimal() or int(fields[1]) >= 2**31:
            fail(self.path, number, f"the position {fields[1]!r} is not a whole number below 2^31.")
        tags, last = fields[8].partition("\t")[0], line.rpartition("\t")[2]
        if last.endswith(",") or (not ended and last.count(":") < tags.count(":") and not last.startswith(".")):
            fail(self.path, number, "the last line is cut short.")
        return "\t".join([*fields[:5], ".", fields[6], ".", fields[8]])

    def _parse(self, path: Path, lines: list[int] | None) -> Iterator[tuple[int | None, Any]]:
        at = 0
        try:
            with closing(VCF(str(path))) as file:
                for record in file:
                    yield lines[at] if lines else None, record
                    at += 1
        except Exception:  # cyvcf2 raises nothing more specific.
            cause = f"record {at + 1} is malformed" if lines is None else "the record is malformed"
            fail(self.path, lines[at] if lines else None, f"{cause}: a bad number, or more values than FORMAT names.")


def _values(records: Records, line: int | None, record: Any, tag: str) -> Ints | None:
    """Return samples × values of a tag, with htslib's negative numbers for missing ones, or `None` if all are."""
    values = record.format(tag) if tag in record.FORMAT else None
    if values is None:
        return None
    if values.dtype.kind != "i":
        fail(records.path, line, f"FORMAT/{tag} must be declared as Type=Integer.")
    if ((values < 0) & (values >= _SENTINELS)).any():
        fail(records.path, line, f"FORMAT/{tag} holds a negative count.")
    return values if (values >= 0).any() else None


class _AlleleCounts:
    """Takes reads out of records, in the dialect of their caller."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.tags = [tag for tag in _COMPANIONS if tag in records.numbers]
        if not self.tags:
            fail(records.path, None, "the header declares no FORMAT/AD, AO or NV, so the file has no allele counts.")
        self.number = records.numbers.get("AD")
        #: Whether AD starts with the reference's reads. Where the header leaves that open, the first record tells.
        self.with_ref = {"R": True, "1": False, "A": False, None: False}.get(self.number)
        self.has_total = self.with_ref is not False or any(map(self._companion, self.tags))

    def _companion(self, tag: str) -> str | None:
        return next((other for other in _COMPANIONS[tag] if other in self.records.numbers), None)

    def of(self, line: int | None, record: Any) -> tuple[Ints, Ints] | None:
        """Return samples × alt alleles and each sample's reads, or `None` if the record has no counts."""
        records, n_alts = self.records, len(record.ALT)
        for tag in self.tags:
            if (depths := _values(records, line, record, tag)) is not None:
                break
        else:
            return None
        if tag == "AD" and self.with_ref is None:
            self.with_ref = depths.shape[1] > n_alts or self._companion(tag) is None
        with_ref = tag == "AD" and bool(self.with_ref)
        if (width := depths.shape[1]) != n_alts + with_ref:
            cause = f"{tag} (Number={records.numbers[tag]}) has {counted(width, 'value')} for {n_alts + 1} alleles."
            fail(records.path, line, cause)
        if with_ref and depths[-1, 0] > 0 and depths[-1, 1] == _VECTOR_END:
            fail(records.path, line, "the last sample's AD lacks its alt reads; is the line cut short?")
        depths = np.maximum(depths, 0)
        reads = depths.sum(axis=1)
        if with_ref or (other := self._companion(tag)) is None:
            return depths[:, with_ref:], reads
        values = _values(records, line, record, other)
        total = np.zeros_like(reads) if values is None else np.maximum(values.max(axis=1), 0)
        if other in _REFERENCE_TAGS:
            return depths, total + reads
        if (excess := (depths.max(axis=1) if other == "NR" else reads) > total).any():
            cell = records.samples[excess.argmax()]
            fail(records.path, line, f"the cell {cell!r} has more alt reads ({tag}) than {other}.")
        return depths, total


def read_vcf(path: Path) -> VariantCounts:
    """Read one variant per alt allele."""
    records = Records(path)
    allele_counts = _AlleleCounts(records)
    sites, sizes = [], []
    cells: list[Ints] = [np.empty(0, np.int32)]
    alts, totals = cells.copy(), cells.copy()
    with closing(iter(records)) as lines:
        for line, record in progress(lines, desc="Reading variants"):
            counts = allele_counts.of(line, record) if record.ALT else None
            for at, allele in enumerate(record.ALT):
                if allele in _NO_ALLELE:
                    continue
                sites.append((record.CHROM, record.POS, record.REF, allele, ";".join(record.FILTERS) or "."))
                sizes.append(0)
                if counts is not None:
                    seen = np.flatnonzero(counts[1]).astype(np.int32)
                    sizes[-1] = len(seen)
                    cells.append(seen)
                    alts.append(counts[0][seen, at])
                    totals.append(counts[1][seen])
    var = variant_table(pd.DataFrame(sites, columns=[CHROM, POS, REF, ALT, FILTER]))
    at_entries = np.concatenate(cells), np.repeat(np.arange(len(var), dtype=np.int32), sizes)
    parts = {ALT: alts, TOTAL: totals} if allele_counts.has_total else {ALT: alts}
    shape = (len(records.samples), len(var))
    return VariantCounts(
        records.samples, var, {k: layer_from_entries(*at_entries, np.concatenate(v), shape) for k, v in parts.items()}
    )


def read_dosages(path: PathArg) -> AnnData:
    """Read the field GT as samples × variants, with ``chrom``, ``pos``, ``ref`` and ``alt`` in ``var``.

    ``X`` is the dosage: the copies of the alt allele out of two, whatever the ploidy, and NaN without a full call.
    """
    records = Records(Path(path))
    sites, dosages = [], []
    with closing(iter(records)) as lines:
        for line, record in progress(lines, desc="Reading genotypes"):
            if "GT" not in record.FORMAT:
                continue
            # samples × copies, with -1 for no call and -2 beyond a sample's ploidy
            alleles = record.genotype.array()[:, :-1]
            if alleles.max() > len(record.ALT):
                fail(records.path, line, f"GT names the allele {alleles.max()}, but ALT lists {len(record.ALT)}.")
            ploidy = np.where((alleles == -1).any(axis=1), np.nan, (alleles >= 0).sum(axis=1))
            for number, allele in enumerate(record.ALT, 1):
                if allele not in _NO_ALLELE:
                    sites.append((record.CHROM, record.POS, record.REF, allele))
                    dosages.append((2 * (alleles == number).sum(axis=1) / ploidy).astype(np.float32))
    if not sites:
        fail(path, None, "no record has an alt allele and FORMAT/GT, so the file has no genotypes.")
    var = variant_table(pd.DataFrame(sites, columns=[CHROM, POS, REF, ALT]))
    return AnnData(np.column_stack(dosages), obs=pd.DataFrame(index=records.samples), var=var)
