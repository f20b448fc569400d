"""Turn one cell's rows into its calls: keep a context, merge strands, and keep or add up regions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from ..._genome.chromosomes import unify_chroms
from ..._genome.intervals import SHIFT, IntervalIndex
from ..._text.stream import factorize, fail, require
from ..._utils.dtypes import narrow
from ..._utils.types import Bools, Ints
from .calls import CellCalls
from .companions import named_context
from .formats import MINUS
from .sequence_context import Reference, SequenceContext, written_contexts

#: The share of a cell's sites that may be A or T in the reference.
MAX_MISMATCH = 0.1

_METHYL, _COMBINED = "m", "C"
#: modbam2bed's names for modkit's codes.
_CODES = {"5mC": "m", "5hmC": "h", "5fC": "f", "5caC": "c", "6mA": "a", "modC": _COMBINED, ".": _COMBINED}


@dataclass
class _Seen:
    """What a file's rows have shown so far."""

    contexts: set[str] = field(default_factory=set)
    codes: set[str] = field(default_factory=set)
    #: A number for each text in modkit's column of code and motif.
    motifs: dict[str, int] = field(default_factory=dict)
    #: For each block, each kept row's motif times two, plus one on the minus strand.
    sources: list[Ints] = field(default_factory=list)


def _of_first_motif(chrom: Ints, pos: Ints, source: Ints) -> Bools:
    """Mark the rows of each site's first motif. modkit repeats a site's reads for each motif that it lies in."""
    rows = pl.DataFrame({"site": ((chrom << SHIFT) + pos) * 2 + source % 2, "source": source})
    return rows.select(pl.col("source") == pl.col("source").min().over("site")).to_series().to_numpy()


@dataclass(frozen=True)
class CellReader:
    """The options of `read_methylation` that apply to each cell."""

    context: SequenceContext | None
    merge_strands: bool
    modification: str
    reference: Reference | None
    regions: IntervalIndex | None
    aggregate: bool
    window_size: int | None

    def read(self, path: Path, blocks: Iterable[pl.DataFrame]) -> CellCalls:
        """Read one cell. Rows are dropped block by block, so memory goes only to those that are kept."""
        names: list[str] = []
        parts: list[list[Ints]] = []
        n_rows, n_mismatches, seen = 0, 0, _Seen()
        for rows in blocks:
            codes, chroms = factorize(rows["chrom"])
            pos, methylated, total = (rows[name].to_numpy() for name in ("pos", "methylated", "total"))
            minus, keep, mismatches = self._classify(path, rows, codes, chroms, seen)
            n_rows, n_mismatches = n_rows + rows.height, n_mismatches + mismatches
            keep &= total > 0
            if minus is not None and self.merge_strands and self.context is not None and self.context.symmetric:
                pos = np.maximum(pos - minus, 1)
            if self.regions is not None:
                keep &= self.regions.first(self.regions.segments(codes, chroms, pos)) >= 0
            part = [codes.astype(np.int32) + len(names), pos.astype(np.uint32), narrow(methylated), narrow(total)]
            parts.append(part if keep.all() else [column[keep] for column in part])
            names += chroms
            if "code" in rows:
                motif = rows["code"].replace_strict(seen.motifs, return_dtype=pl.UInt16).to_numpy()
                seen.sources.append((motif * 2 + (False if minus is None else minus))[keep])
        if n_rows:
            self._check_modification(path, seen.codes)
        if self.reference is not None and n_mismatches > MAX_MISMATCH * n_rows:
            cause = f"{n_mismatches} of {n_rows} sites are A or T in {self.reference.fasta}"
            fail(path, None, f"{cause}; the assembly is another, or the format has other coordinates.")
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)] if len(parts) != 1 else parts[0]
        codes, pos, methylated, total = joined or [np.empty(0, np.int64)] * 4
        if len(seen.motifs) > len(seen.codes):
            once = _of_first_motif(unify_chroms(names)[0][codes], pos, np.concatenate(seen.sources))
            codes, pos, methylated, total = codes[once], pos[once], methylated[once], total[once]
        return self._add_up(CellCalls.collect(codes, names, pos, methylated, total))

    def _check_modification(self, path: Path, codes: set[str]) -> None:
        """Refuse a file that cannot tell the modification. All of them together, as after bisulfite, count as 5mC."""
        if self.modification in codes or (self.modification == _METHYL and (_COMBINED in codes or codes <= {"a", "A"})):
            return
        if codes <= {_COMBINED}:
            fail(path, None, f"the file has all modifications combined, so none is known to be {self.modification!r}.")
        fail(path, None, f"the file has the modifications {sorted(codes)}, but modification={self.modification!r}.")

    def _add_up(self, calls: CellCalls) -> CellCalls:
        if self.window_size is not None:
            return CellCalls.collect(*calls.codes(), (calls.pos - 1) // self.window_size, *calls.binary())
        if self.regions is not None and self.aggregate:
            segments = self.regions.segments(*calls.codes(), calls.pos)
            return CellCalls.in_regions(np.array([0, len(segments)]), segments, *calls.binary(), self.regions.cover)[0]
        return calls

    def _classify(
        self, path: Path, rows: pl.DataFrame, codes: Ints, chroms: list[str], seen: _Seen
    ) -> tuple[Bools | None, Bools, int]:
        """Return which rows are on the minus strand, which to keep, and how many the reference contradicts."""
        keep, minus, written = np.ones(rows.height, bool), None, None
        if "strand" in rows:
            minus = rows["strand"].is_in(MINUS).to_numpy()
        if "code" in rows:
            kind, texts = factorize(rows["code"])
            modified = [_CODES.get(text, text.split(",")[0]) for text in texts]
            keep &= np.isin(modified, [self.modification, _COMBINED])[kind]
            seen.codes.update(modified)
            for text in texts:
                seen.motifs.setdefault(text, len(seen.motifs))
            motifs = [re.fullmatch(r"[^,]+,([A-Z]+),(\d+)", text) for text in texts]
            if all(motifs):
                written = kind, [SequenceContext(motif[1], int(motif[2])) for motif in motifs if motif]
        if "context" in rows:
            kind, texts = factorize(rows["context"])
            written = kind, written_contexts(texts, seen.contexts)
            seen.contexts.update(texts)
        if self.reference is None:
            return minus, keep & self._in_context(path, written, seen), 0
        at, start, end = self.reference.locate(codes, chroms, rows["pos"].to_numpy())
        require(path, rows, at < end, f"{{chrom}}:{{pos}} is not in the reference {self.reference.fasta}.")
        minus, in_context, mismatch = self.reference.look_up(at, start, end, self.context)
        return minus, keep & in_context, int(mismatch.sum())

    def _in_context(self, path: Path, written: tuple[Ints, list[SequenceContext]] | None, seen: _Seen) -> Bools | bool:
        """Judge rows by what they say, or else the file's name. A file that says nothing is taken to hold CpGs."""
        if (wanted := self.context) is None:
            return True
        named = named_context(path)
        if written is None and named is not None and wanted.holds(named) is False:
            fail(path, None, f"by its name it holds no {wanted.letters} sites; pass context={named.letters!r}.")
        otherwise = None if named is None else wanted.holds(named)
        if any(text.endswith(f",{wanted.letters},{wanted.offset}") for text in seen.motifs):
            otherwise = False  # Each wanted site has a row under that motif.
        kind, contexts = written or (0, [named or SequenceContext("CG" if wanted.letters == "CG" else "C", 0)])
        verdicts = [otherwise if (verdict := wanted.holds(context)) is None else verdict for context in contexts]
        if None in verdicts:
            advice = "give reference=, or context=None if it holds no others"
            fail(path, None, f"the file does not tell which sites are {wanted.letters}; {advice}.")
        return np.array(verdicts)[kind]
