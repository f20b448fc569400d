"""Tell the sequence context and the strand of a cytosine, from a file's columns or from a reference genome."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ..._genome.chromosomes import chrom_order
from ..._text.stream import fail, text_blocks
from ..._utils.types import Bools, Ints

_IUPAC = dict(zip("ACGTRYSWKMBDHVN", "A C G T AG CT CG AT GT AC CGT AGT ACT ACG ACGT".split(), strict=True))  # noqa: SIM905
_UPPER = bytes.maketrans(b"acgt", b"ACGT")
_COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)


@dataclass(frozen=True)
class SequenceContext:
    """Bases around a cytosine, in IUPAC letters, with the cytosine at ``offset``."""

    letters: str
    offset: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a context such as ``CG``, ``CpG``, ``CHH`` or ``GCH``. The cytosine is the first C."""
        letters = str(text).upper().replace("P", "")
        if "C" not in letters or not _IUPAC.keys() >= set(letters):
            raise ValueError(f"context must be IUPAC letters with a C, such as 'CG', 'WCG' or 'GCH'; got {text!r}.")
        return cls(letters, letters.index("C"))

    @property
    def symmetric(self) -> bool:
        """Whether the cytosine is part of a CpG, and so has a partner on the other strand."""
        return self.letters[self.offset :].startswith("CG")

    def holds(self, other: "SequenceContext") -> bool | None:
        """Tell whether a site in the other context is in this one; `None` if the other does not say."""
        verdict: bool | None = True
        for at, letter in enumerate(self.letters, other.offset - self.offset):
            if not 0 <= at < len(other.letters):
                verdict = verdict if letter == "N" else None
                continue
            wanted, found = set(_IUPAC[letter]), set(_IUPAC.get(other.letters[at], ""))
            if wanted.isdisjoint(found) or (other.letters[at] == "N" and letter != "N"):
                return False
            verdict = verdict if found <= wanted else None
        return verdict


def written_contexts(texts: list[str], earlier: Iterable[str] = ()) -> list[SequenceContext]:
    """Interpret a file's context column, given the texts of its earlier rows.

    Writers can put bases before the cytosine, as for NOMe data. It is where all texts have a C.
    """
    known = [text.upper().replace("P", "") for text in (*texts, *earlier)]
    length = min(map(len, known))
    offsets = [at for at in range(length) if all(text[at] == "C" for text in known)]
    if length > 3 and (length - 1) // 2 in offsets:
        offsets = [(length - 1) // 2]
    return [
        SequenceContext(text, offsets[0] if offsets else int(not text.startswith("C"))) for text in known[: len(texts)]
    ]


@dataclass(frozen=True)
class Reference:
    """A genome as one flat file of bases, which every thread and worker maps into memory."""

    # Not pyfaidx: it cannot read a plain gzip file, and fetching site by site takes 30 times as long as `look_up`.

    fasta: Path
    flat: Path
    #: For each chromosome, where it starts in the flat file and where it ends.
    extents: dict[tuple, tuple[int, int]]

    @classmethod
    def unpack(cls, fasta: Path, flat: Path) -> Self:
        """Copy the bases of a plain or gzipped FASTA file."""
        starts: list[tuple[tuple, int]] = []
        with flat.open("wb") as file:
            for block in text_blocks(fasta):
                for number, part in enumerate(block.split(b">")):
                    if number:
                        name, _, part = part.partition(b"\n")
                        starts.append((chrom_order(re.split(r"\s", name.decode(errors="replace"))[0]), file.tell()))
                    if (bases := part.translate(_UPPER, b" \t\r\n")) and not starts:
                        fail(fasta, 1, "a FASTA file starts with '>'.")
                    file.write(bases)
            ends = [start for _, start in starts[1:]] + [file.tell()]
        if not ends[-1]:
            fail(fasta, None, "the reference holds no sequence.")
        return cls(fasta, flat, {key: (start, end) for (key, start), end in zip(starts, ends, strict=True)})

    def locate(self, codes: Ints, chroms: list[str], pos: Ints) -> tuple[Ints, Ints, Ints]:
        """Return where each position, and its chromosome's start and end, lie in the flat file."""
        extents = np.array([self.extents.get(chrom_order(name), (0, 0)) for name in chroms], np.int64).reshape(-1, 2)
        start, end = extents[:, 0][codes], extents[:, 1][codes]
        return start + pos - 1, start, end

    def look_up(self, at: Ints, start: Ints, end: Ints, context: SequenceContext | None) -> tuple[Bools, Bools, Bools]:
        """Tell for each located position whether it is on the minus strand, in the context, and an A or a T."""
        genome = np.memmap(self.flat, np.uint8, "r")
        base = genome[at]
        minus, keep = base == ord("G"), np.ones(len(at), bool)
        for shift, letter in enumerate(context.letters, -context.offset) if context else ():
            near = at + np.where(minus, -shift, shift)
            found = genome.take(near, mode="clip")
            allowed = np.isin(np.where(minus, _COMPLEMENT[found], found), list(_IUPAC[letter].encode()))
            keep &= allowed & (start <= near) & (near < end)
        return minus, keep, (base == ord("A")) | (base == ord("T"))
