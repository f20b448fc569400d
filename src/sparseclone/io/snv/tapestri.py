"""Read the assays of Mission Bio's ``.h5`` file, and its variants."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from ..._data.keys import ALT, CHROM, POS, REGION, TOTAL
from ..._data.layers import check_counts
from ..._text.stream import check_names, fail
from ..._utils.files import PathArg
from .._hdf5 import column, open_hdf5
from .variant_counts import FILTER, REF, VariantCounts, layer_from_dense, selected, variant_table, variants_from_names

VARIANTS, AMPLICONS, PROTEINS = "dna_variants", "dna_read_counts", "protein_read_counts"
#: The entries of a layer that are held densely at a time.
BATCH_ENTRIES = 2**24

_SITE = {"CHROM": CHROM, "POS": POS, "REF": REF, "ALT": ALT}


class Assay:
    """One assay: layers of cells × features, with the attributes of their rows and columns."""

    def __init__(self, path: Path, group: h5py.Group) -> None:
        self.path, self.group = path, group
        rows, self.columns = self._attributes("ra", "barcode"), self._attributes("ca", "id")
        self.ids = [str(name) for name in self.columns["id"]]
        barcodes = rows.pop("barcode").astype(str)
        if barcodes.duplicated().any() and "sample_name" in rows:
            barcodes += "-" + rows["sample_name"].astype(str)
        self.cells = check_names(path, barcodes.tolist(), "cell")
        #: The other attributes of the cells.
        self.obs = rows.astype({name: "category" for name in rows if rows[name].dtype.kind not in "biuf"})

    def _node(self, name: str) -> h5py.Dataset:
        if name not in self.group:
            fail(self.path, None, f"{self.group.name} lacks {name}.")
        return self.group[name]

    def _attributes(self, axis: str, key: str) -> pd.DataFrame:
        shape = (len(self._node(f"{axis}/{key}")),)
        nodes = {name: node for name, node in self.group[axis].items() if getattr(node, "shape", None) == shape}
        return pd.DataFrame({name: column(node) for name, node in nodes.items()})

    def layer(self, name: str) -> h5py.Dataset:
        """Return a layer, without loading it."""
        layer, shape = self._node(f"layers/{name}"), (len(self.cells), len(self.ids))
        if layer.shape != shape:
            fail(self.path, None, f"{layer.name} has the shape {layer.shape}, but its names make {shape}.")
        return layer

    def read_counts(self) -> np.ndarray:
        """Load the reads of amplicons or antibodies."""
        counts = self.layer("read_counts")[()]
        check_counts(counts, f"{self.path}: {self.group.name}")
        return counts


def assay_names(path: Path) -> list[str]:
    """List a file's assays."""
    with open_hdf5(path) as file:
        if "assays" not in file:
            fail(path, None, f"it has no group 'assays', only {list(file)[:10]}; is this Mission Bio's .h5 file?")
        return list(file["assays"])


@contextmanager
def open_assay(path: Path, name: str) -> Iterator[Assay]:
    """Open an assay for the length of a block."""
    if name not in (names := assay_names(path)):
        fail(path, None, f"it has no assay {name!r}, only {names}.")
    with open_hdf5(path) as file:
        yield Assay(path, file["assays"][name])


def _variants(assay: Assay) -> pd.DataFrame:
    given = assay.columns
    sites = given[list(_SITE)].rename(columns=_SITE) if _SITE.keys() <= set(given) else variants_from_names(assay.ids)
    var = variant_table(sites) if POS in sites else sites
    var["id"] = assay.ids
    if "amplicon" in given:
        var[REGION] = pd.Categorical(given["amplicon"])
    if "filtered" in given:
        var[FILTER] = pd.Categorical(np.where(given["filtered"].astype(int), "filtered", "PASS"))
    return var


def read_variants(path: Path, *, variants: PathArg | None = None) -> VariantCounts:
    """Read each variant's depth, and its alt reads, which the file gives as a percent of that."""
    with open_assay(path, VARIANTS) as assay:
        var, depths, percents = _variants(assay), assay.layer("DP"), assay.layer("AF")
        kept = selected(var, variants)
        chunk = (percents.chunks or (1,))[0]
        step = chunk * max(1, BATCH_ENTRIES // (chunk * max(1, len(var))))
        parts: dict[str, list[sparse.csr_matrix]] = {ALT: [], TOTAL: []}
        for start in range(0, max(1, len(assay.cells)), step):
            total, percent = (layer[start : start + step].take(kept, axis=1) for layer in (depths, percents))
            check_counts(total, f"{path}: {depths.name}")
            percent = np.where(total > 0, percent, 0)
            if not ((percent >= 0) & (percent <= 100)).all():
                fail(path, None, f"{percents.name} holds values that are no percents.")
            parts[ALT].append(layer_from_dense(np.rint(percent * total / 100)))
            parts[TOTAL].append(layer_from_dense(total))
    layers = {name: sparse.vstack(blocks, "csr") for name, blocks in parts.items()}
    return VariantCounts(assay.cells, var.iloc[kept], layers, obs=assay.obs)
