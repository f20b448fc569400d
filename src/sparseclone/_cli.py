"""The ``sparseclone`` command: from files to clones, for workflow managers."""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sparseclone as spc

from ._data.keys import EPICLONE, SNV_CLONE

if TYPE_CHECKING:
    from anndata import AnnData

_FIT_OPTIONS = ("n_clones", "split_by", "rng")


def _format(text: str) -> Any:
    return json.loads(text) if text.lstrip().startswith("{") else text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sparseclone", description="Find clones in sparse single-cell data.")
    parser.add_argument("--version", action="version", version=version("sparseclone"))
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, help: str) -> Callable[..., object]:
        add = commands.add_parser(name, help=help, description=help, argument_default=argparse.SUPPRESS).add_argument
        add("--format", required=True, type=_format, help="the format's name, or columns as a JSON object")
        add("-o", "--output", required=True, type=Path, metavar="FOLDER", help="for clones.h5ad, cells.tsv, clones.png")
        add("--sample-sheet", metavar="FILE", help="a table of cells, whose columns are kept")
        add("--split-by", metavar="COLUMN", help="find clones within each group of this column of the sample sheet")
        add("--n-clones", type=int, metavar="N", help="the number of clones (default: the evidence chooses)")
        add("--seed", type=int, dest="rng", metavar="N", help="the random seed (default: 0)")
        return add

    add = command("methylation", "Find clones in per-cell methylation files.")
    add("paths", nargs="+", metavar="FILES", help="files, folders or quoted globs")
    add("--context", type=lambda text: None if text == "all" else text, help="CG (default), WCG, GCH, ..., or all")
    add("--reference", metavar="FASTA", help="the genome, to tell contexts and merge strands")
    add("--regions", metavar="BED", help="use only these regions")
    add("--window-size", type=int, metavar="BASES", help="add up calls in windows while reading")

    add = command("snv", "Find clones in a variant caller's output.")
    add("path", metavar="PATH", help="the file, or cellsnp-lite's folder")
    add("--mode", choices=("coverage", "consensus", "alt_frac"), help="VarTrix's scoring method")
    add("--ref-matrix", metavar="FILE", help="VarTrix's matrix of reference reads")
    add("--variants", metavar="FILE", help="the VCF that VarTrix was given")
    add("--barcodes", metavar="FILE", help="the barcodes that VarTrix was given")
    add("--genotypes", metavar="VCF", help="SVTyper's genotypes of LUMPY's calls")
    add("--min-quality", type=float, metavar="SQ", help="keep calls whose SVTyper quality is above this")
    return parser


def _run(command: str, output: Path, **options: Any) -> str:
    import matplotlib

    from ._text.escaping import table_as_text
    from ._utils.files import atomic

    matplotlib.use("agg")
    if output.exists() and not output.is_dir():
        raise FileExistsError(f"{output} exists and is not a folder.")
    fit_options = {name: options.pop(name) for name in _FIT_OPTIONS if name in options}
    fit: Callable[..., Any]
    plot: Callable[..., Any]
    if command == "methylation":
        paths = options.pop("paths")
        adata: AnnData = spc.io.read_methylation(paths[0] if len(paths) == 1 else paths, **options)
        key, fit, plot = EPICLONE, spc.tl.epiclones, spc.pl.methylation
    else:
        adata = spc.io.read_snv(**options)
        key, fit, plot = SNV_CLONE, spc.tl.snv_clones, spc.pl.blocks
    if not any(layer.nnz for layer in adata.layers.values()):
        raise ValueError("The input holds no reads to find clones in.")
    fit(adata, **fit_options)
    with atomic(output) as folder:
        folder.mkdir()
        figure: Any = plot(adata, key).figure
        figure.savefig(folder / "clones.png", dpi=200, bbox_inches="tight")
        table_as_text(adata.obs).to_csv(folder / "cells.tsv", sep="\t", index_label="cell")
        adata.write_h5ad(folder / "clones.h5ad")
    labels = adata.obs[key]
    return f"{labels.nunique()} clones in {labels.count()} of {len(labels)} cells. Wrote {output}."


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        print(_run(**vars(arguments)))
    except (KeyError, OSError, TypeError, ValueError) as error:
        cause = error.args[0] if isinstance(error, KeyError) else error
        print("sparseclone:", " ".join(str(cause).splitlines()), file=sys.stderr)
        return 1
    return 0
