"""Turn one cell's rows into its calls: keep a context, merge strands, and keep or add up regions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ..._genome.intervals import IntervalIndex
from ..._text.stream import factorize, fail, require
from ..._utils.dtypes import narrow
from ..._utils.types import Bools, Ints
from .calls import CellCalls
from .formats import MINUS, ColumnLayout, parse
from .sequence_context import Reference, SequenceContext, written_contexts

#: The share of a cell's sites that may be A or T in the reference.
MAX_MISMATCH = 0.1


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

    def read_files(self, paths: list[Path], layouts: tuple[ColumnLayout, ...], batch: range) -> list[CellCalls]:
        """Read some of the files."""
        return [self.read(paths[cell], parse(paths[cell], layouts)) for cell in batch]

    def read(self, path: Path, blocks: Iterable[pl.DataFrame]) -> CellCalls:
        """Read one cell. Rows are dropped block by block, so memory goes only to those that are kept."""
        names: list[str] = []
        parts: list[list[Ints]] = []
        n_rows = n_mismatches = 0
        for rows in blocks:
            codes, chroms = factorize(rows["chrom"])
            pos, methylated, total = (rows[name].to_numpy() for name in ("pos", "methylated", "total"))
            minus, keep, mismatches = self._classify(path, rows, codes, chroms)
            n_rows, n_mismatches = n_rows + rows.height, n_mismatches + mismatches
            keep &= total > 0
            if minus is not None and self.merge_strands and self.context is not None and self.context.symmetric:
                pos = np.maximum(pos - minus, 1)
            if self.regions is not None:
                keep &= self.regions.first(self.regions.segments(codes, chroms, pos)) >= 0
            part = [codes.astype(np.int32) + len(names), pos.astype(np.uint32), narrow(methylated), narrow(total)]
            parts.append(part if keep.all() else [column[keep] for column in part])
            names += chroms
        if self.reference is not None and n_mismatches > MAX_MISMATCH * n_rows:
            cause = f"{n_mismatches} of {n_rows} sites are A or T in {self.reference.fasta}"
            fail(path, None, f"{cause}; the assembly is another, or the format has other coordinates.")
        joined = [np.concatenate(column) for column in zip(*parts, strict=True)] if len(parts) != 1 else parts[0]
        codes, pos, methylated, total = joined or [np.empty(0, np.int64)] * 4
        return self._add_up(CellCalls.collect(codes, names, pos, methylated, total))

    def _add_up(self, calls: CellCalls) -> CellCalls:
        if self.window_size is not None:
            return CellCalls.collect(*calls.codes(), (calls.pos - 1) // self.window_size, *calls.binary())
        if self.regions is not None and self.aggregate:
            segments = self.regions.segments(*calls.codes(), calls.pos)
            return CellCalls.in_regions(np.array([0, len(segments)]), segments, *calls.binary(), self.regions.cover)[0]
        return calls

    def _classify(
        self, path: Path, rows: pl.DataFrame, codes: Ints, chroms: list[str]
    ) -> tuple[Bools | None, Bools, int]:
        """Return which rows are on the minus strand, which to keep, and how many the reference contradicts."""
        keep, minus, written = np.ones(rows.height, bool), None, None
        if "strand" in rows:
            minus = rows["strand"].is_in(MINUS).to_numpy()
        if "code" in rows:
            kind, texts = factorize(rows["code"])
            keep &= np.array([text.split(",")[0] in (self.modification, "C") for text in texts])[kind]
            motifs = [re.fullmatch(r"[^,]+,([A-Z]+),(\d+)", text) for text in texts]
            if all(motifs):
                written = kind, [SequenceContext(motif[1], int(motif[2])) for motif in motifs if motif]
        if "context" in rows:
            kind, texts = factorize(rows["context"])
            written = kind, written_contexts(texts)
        if self.reference is None:
            return minus, keep & self._in_context(path, written), 0
        at, start, end = self.reference.locate(codes, chroms, rows["pos"].to_numpy())
        require(path, rows, at < end, f"{{chrom}}:{{pos}} is not in the reference {self.reference.fasta}.")
        minus, in_context, mismatch = self.reference.look_up(at, start, end, self.context)
        return minus, keep & in_context, int(mismatch.sum())

    def _in_context(self, path: Path, written: tuple[Ints, list[SequenceContext]] | None) -> Bools | bool:
        """Judge rows by what the file says. A file that says nothing is taken to hold CpGs."""
        if self.context is None or (written is None and self.context.letters == "CG"):
            return True
        verdicts = [self.context.holds(context) for context in written[1]] if written else [None]
        if written is None or None in verdicts:
            advice = "give reference=, or context=None if it holds no others"
            fail(path, None, f"the file does not tell which sites are {self.context.letters}; {advice}.")
        return np.array(verdicts)[written[0]]
