"""The names of the slots that sparseclone reads and writes."""

import re
from dataclasses import dataclass

from .._utils.columns import CHROM, END, POS, START

FORMAT = 2

METHYLATED = "methylated"
TOTAL = "total"
ALT = "alt"
STATE = "state"
STATE_A = "state_a"
STATE_B = "state_b"
COUNTS = "counts"
IMPUTED = "imputed"

REGION = "region"
#: The ``var`` columns that name a variant in plots, such as "NRAS" and "G13R".
GENE = "gene"
CHANGE = "change"
#: The boolean ``var`` column that marks counts of amplicons, which have no neighbours along the genome.
AMPLICON = "amplicon"
#: The ``uns`` flag of genotype calls: ``total`` is 1 where a call was made, and ``alt`` is 1 where it says mutated.
GENOTYPE_CALLS = "genotype_calls"
#: The column of ``var`` with the share of alleles in the population that have each variant.
POPULATION_FREQUENCY = "population_frequency"

EMBEDDING = "X_methylation"

EPICLONE = "epiclone"
SNV_CLONE = "snv_clone"
CN_CLONE = "cn_clone"
JOINT_CLONE = "joint_clone"
EPICLOMAL = "epiclomal"
SBM = "sbm"
KINSHIP = "kinship"
LINEAGE = "lineage"

#: The call that writes each default key, for error messages.
MADE_BY = {
    EPICLONE: "tl.epiclones",
    SNV_CLONE: "tl.snv_clones",
    CN_CLONE: "tl.copy_number_clones",
    JOINT_CLONE: "tl.joint_clones",
    EPICLOMAL: "tl.epiclomal",
    SBM: "tl.sbm",
}

#: What may follow a result's key and an underscore in a slot name. A rerun clears exactly these.
SUFFIXES = (
    "prob",
    "posterior",
    "profile",
    "evidence",
    "status",
    "doublet_prob",
    "shift",
    "replication",
    "branch",
    "branch_prob",
    "uncertain",
    "record",
    r"level_\d+(_branch(_prob)?)?",
)


def check_key(key: str) -> None:
    """Refuse a key whose results could not be stored, or would replace what describes the features."""
    if not isinstance(key, str) or key in ("", ".", "..") or "/" in key:
        raise ValueError(f"key_added must be a name without a slash, which files cannot hold; got {key!r}.")
    if key in (CHROM, POS, START, END, REGION, "ref", ALT):
        raise ValueError(f"key_added={key!r} would replace var[{key!r}], which describes the features.")


@dataclass(frozen=True)
class Slots:
    """The slot names of one clustering."""

    key: str

    @classmethod
    def of(cls, column: str) -> "tuple[Slots, int]":
        """Return the clustering that a column of labels belongs to, and the column's level; 0 is the finest."""
        found = re.fullmatch(r"(.+)_level_(\d+)", column)
        return (cls(found[1]), int(found[2])) if found else (cls(column), 0)

    def __call__(self, suffix: str) -> str:
        """Name the slot with this suffix."""
        return f"{self.key}_{suffix}"

    @property
    def prob(self) -> str:
        """The ``obs`` column with each label's probability."""
        return self("prob")

    @property
    def posterior(self) -> str:
        """The ``obsm`` table of cells × clones."""
        return self("posterior")

    @property
    def profile(self) -> str:
        """The ``varm`` table of features × clones."""
        return self("profile")

    @property
    def record(self) -> str:
        """The ``obsm`` table of the labels from which the stored results were made."""
        return self("record")

    @property
    def colors(self) -> str:
        """The ``uns`` entry in which scanpy keeps the colours."""
        return self("colors")

    def level(self, level: int) -> str:
        """Name the column of a coarser solution; level 1 is the first above the labels."""
        return self(f"level_{level}")

    def owns(self, name: object) -> bool:
        """Tell whether a slot belongs to this clustering."""
        return re.fullmatch(rf"{re.escape(self.key)}(_({'|'.join(SUFFIXES)}))?(_colors)?", str(name)) is not None
