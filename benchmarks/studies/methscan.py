"""From per-cell files to clones, beside MethSCAn's four steps from the same files to its matrix."""

import sys
from tempfile import TemporaryDirectory

import peers
from clock import race, seconds
from tables import Row, Table

import sparseclone as spc

OURS = "import sys, sparseclone as spc; spc.tl.epiclones(spc.io.read_methylation(sys.argv[1:], format='bismark'))"


def compare(files):
    """Both sides run as commands, so both times include Python's start and imports."""
    methscan = peers.programs("methscan") / "methscan"
    steps = {
        "prepare": [*files, "data"],
        "smooth": ["data"],
        "scan": ["data", "regions.bed"],
        "matrix": ["regions.bed", "data", "matrix"],
    }
    peers.run(sys.executable, "-c", OURS, *files)  # Compiles our kernels, which happens once per installation.
    ours = seconds(peers.run, sys.executable, "-c", OURS, *files)
    with TemporaryDirectory() as folder:
        theirs = sum(seconds(peers.run, methscan, step, *arguments, cwd=folder) for step, arguments in steps.items())
    return race(ours, "MethSCAn, to its matrix", theirs)


def measure(seed):
    return compare(sorted(spc.datasets.methscan_cells().glob("*.cov")))


TABLES = [Table("speed_methscan", {"From 30 coverage files to epiclones": Row(measure)}, seeds=0, timed=True)]
