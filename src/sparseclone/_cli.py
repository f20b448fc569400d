"""The ``sparseclone`` command: from files to clones, for workflow managers."""

import argparse
import json
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import sparseclone as spc

from ._data.keys import CN_CLONE, COUNTS, EPICLONE, SNV_CLONE, STATE
from ._utils.files import atomic, check_apart
from ._utils.progress import counted

if TYPE_CHECKING:
    from anndata import AnnData


class _Steps(NamedTuple):
    """The names of a command's functions in ``io``, ``tl`` and ``pl``, and the key of its clones."""

    read: str
    fit: str
    plot: str
    key: str


_COMMANDS = {
    "methylation": _Steps("read_methylation", "epiclones", "methylation", EPICLONE),
    "snv": _Steps("read_snv", "snv_clones", "blocks", SNV_CLONE),
    "copy-number": _Steps("read_copy_number", "copy_number_clones", "copy_number", CN_CLONE),
}
_FIT_OPTIONS = ("n_clones", "split_by", "covariates", "rng")
_FILE_OPTIONS = ("sample_sheet", "reference", "regions", "ref_matrix", "variants", "barcodes", "genotypes")
_OUTPUTS = _DATA, _CELLS, _TREE, _FIGURE = "clones.h5ad", "cells.tsv", "clones.nwk", "clones.png"


def _format(text: str) -> Any:
    return json.loads(text) if text.lstrip().startswith("{") else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparseclone", description="Find clones in sparse single-cell data.")
    parser.add_argument("--version", action="version", version=version("sparseclone"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, help: str) -> Callable[..., object]:
        add = commands.add_parser(name, help=help, description=help, argument_default=argparse.SUPPRESS).add_argument
        add("--format", required=True, type=_format, help="the format's name, or columns as a JSON object")
        add("-o", "--output", required=True, type=Path, metavar="FOLDER", help=f"for {', '.join(_OUTPUTS)}")
        add("--sample-sheet", metavar="FILE", help="a table of cells, whose columns are kept")
        add("--split-by", metavar="COLUMN", help="find clones within each group of this column of the sample sheet")
        add("--n-clones", type=int, metavar="N", help="the number of clones (default: the evidence chooses)")
        add("--seed", type=int, dest="rng", metavar="N", help="the random seed (default: 0)")
        return add

    add = command("methylation", "Find clones in per-cell methylation files.")
    add("paths", nargs="+", metavar="FILES", help="files, folders or quoted globs")
    add(
        "--covariates",
        nargs="+",
        action="extend",
        metavar="COLUMN",
        help="columns of the sample sheet, such as the batch, whose effects make no clones",
    )
    add("--context", type=lambda text: None if text == "all" else text, help="CG (default), WCG, GCH, ..., or all")
    add("--reference", metavar="FASTA", help="the genome, to tell contexts and merge strands")
    add("--regions", metavar="BED", help="use only these regions")
    add("--window-size", type=int, metavar="BASES", help="add up calls in windows while reading")

    add = command("snv", "Find clones in a variant caller's output.")
    add("paths", nargs=1, metavar="PATH", help="the file, or the folder of cellsnp-lite, MQuad or mgatk")
    add("--mode", choices=("coverage", "consensus", "alt_frac"), help="VarTrix's scoring method")
    add("--ref-matrix", metavar="FILE", help="VarTrix's matrix of reference reads")
    add("--variants", metavar="FILE", help="a VCF or a list: the names of a matrix's variants, or those to read")
    add("--barcodes", metavar="FILE", help="the names of a matrix's cells")
    add("--transpose", action="store_true", help="the matrix of genotypes has a row per cell")
    add("--genotypes", metavar="VCF", help="SVTyper's genotypes of LUMPY's calls")
    add("--min-quality", type=float, metavar="SQ", help="keep calls whose SVTyper quality is above this")

    add = command("copy-number", "Find clones in copy-number calls or binned read counts.")
    add("paths", nargs="+", metavar="PATH", help="the file; for Control-FREEC, files, folders or quoted globs")
    add("--bin-size", type=int, metavar="BASES", help="the size of the bins into which segments are cut")
    add("--layer", choices=(COUNTS, STATE), help=f"what a table holds (default: {COUNTS})")
    return parser


def _cell_files(paths: list[str], adata: "AnnData") -> Iterator[Path]:
    """Yield the files in folders and globs that have become cells."""
    from .io._cell_files import cell_name, expand

    for path in paths:
        with suppress(FileNotFoundError):  # The path may be a prefix of files.
            yield from (file for file in expand(path) if cell_name(file) in adata.obs_names)


def _trees(adata: "AnnData", key: str, split_by: str | None, rng: int) -> str:
    """Return the clones' tree as a line of Newick, or a line for each group of ``split_by``."""
    labelled = adata.obs[key].notna()
    parts: Iterable[AnnData]
    if split_by is None:
        parts = [adata] if labelled.any() else []
    else:
        groups = adata.obs[labelled].groupby(split_by, observed=True).groups.values()
        parts = (adata[cells].copy() for cells in groups)
    lines = []
    for part in parts:
        spc.tl.clone_tree(part, key, rng=rng)
        lines.append(part.uns[key]["newick"] + "\n")
    return "".join(lines)


def _write(adata: "AnnData", steps: _Steps, trees: str, output: Path) -> None:
    import matplotlib

    from ._text.escaping import table_as_text

    matplotlib.use("agg")
    figure = getattr(spc.pl, steps.plot)(adata, steps.key).figure
    try:
        with atomic(output) as folder:
            folder.mkdir()
            figure.savefig(folder / _FIGURE, dpi=200, bbox_inches="tight")
            table_as_text(adata.obs).to_csv(folder / _CELLS, sep="\t", index_label="cell")
            (folder / _TREE).write_text(trees, encoding="utf-8")
            _write_h5ad(adata, folder / _DATA)
    except OSError as error:
        raise OSError(f"Cannot write to {output}: {error.strerror or error}.") from None


def _write_h5ad(adata: "AnnData", path: Path) -> None:
    """Let Python write the bytes: HDF5 cannot close a file that it has failed to write, and may then crash."""
    import h5py
    from anndata.io import write_elem

    adata.strings_to_categoricals()
    image = BytesIO()
    with h5py.File(image, "w") as file:
        write_elem(file, "/", adata)
    path.write_bytes(image.getbuffer())


def _run(command: str, output: Path, paths: list[str], **options: Any) -> str:
    steps, output = _COMMANDS[command], output.expanduser()
    if output.exists() and not output.is_dir():
        raise FileExistsError(f"{output} exists and is not a folder.")
    fit_options = {name: options.pop(name) for name in _FIT_OPTIONS if name in options}
    adata: AnnData = getattr(spc.io, steps.read)(paths[0] if len(paths) == 1 else paths, **options)
    inputs = [*paths, *map(options.get, _FILE_OPTIONS), *_cell_files(paths, adata)]
    for name in _OUTPUTS:
        check_apart(output / name, inputs)
    if not any(layer.nnz if hasattr(layer, "nnz") else (layer > 0).any() for layer in adata.layers.values()):
        raise ValueError("The input holds no reads to find clones in.")
    getattr(spc.tl, steps.fit)(adata, **fit_options)
    _write(adata, steps, _trees(adata, steps.key, fit_options.get("split_by"), fit_options.get("rng", 0)), output)
    labels = adata.obs[steps.key]
    return (
        f"{counted(labels.nunique(), 'clone')} in {labels.count():,} of {counted(len(labels), 'cell')}. Wrote {output}."
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = _parser().parse_args(argv)
    # A scheduler's request to end then unwinds like Ctrl-C, which removes the scratch folders.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        print(_run(**vars(arguments)))
    except (KeyError, OSError, TypeError, ValueError) as error:
        cause = error.args[0] if isinstance(error, KeyError) else error
        print("sparseclone:", " ".join(str(cause).splitlines()), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0
