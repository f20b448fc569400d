"""From per-cell files to clones, against MethSCAn's four steps from the same files to its matrix."""

import gzip
import os
import subprocess
import sys
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from common import report, shared, timed

PEER = Path(__file__).parent / ".peers" / "methscan"
REQUIREMENT = "methscan==1.1.0"

OURS = """
import sys, time
import sparseclone as spc
read, fit = spc.io.read_methylation, spc.tl.epiclones
start = time.perf_counter()
adata = read(sys.argv[1:], format="bismark")
middle = time.perf_counter()
fit(adata)
print(middle - start, time.perf_counter() - middle, adata.obs["epiclone"].nunique())
"""


def run(*command, cwd=None):
    done = subprocess.run([str(part) for part in command], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[:2]} failed:\n{done.stderr}")
    return done.stdout


def install():
    """Return MethSCAn's command, in an environment of its own. It needs pandas 1, and so Python 3.11 at most."""
    if not (command := PEER / "bin" / "methscan").exists():
        run(
            os.environ.get("CONDA", "micromamba"), "create", "-y", "-p", PEER, "-c", "conda-forge", "python=3.11", "pip"
        )
        run(PEER / "bin" / "pip", "install", REQUIREMENT)
    return command


def heads(files, n_lines, folder):
    for file in files:
        with gzip.open(file) as source, gzip.open(folder / file.name, "wb") as head:
            head.writelines(islice(source, n_lines))
        yield folder / file.name


def main(n_lines=None):
    """With `n_lines`, only the start of each file is used, to try the commands."""
    files, methscan = sorted(shared("data", "methscan_cells").glob("*.cov.gz")), install()
    with TemporaryDirectory() as folder:
        files = files if n_lines is None else list(heads(files, n_lines, Path(folder)))
        steps = {
            "prepare": [*files, "data"],
            "smooth": ["data"],
            "scan": ["data", "regions.bed"],
            "matrix": ["regions.bed", "data", "matrix"],
        }
        theirs = {step: timed(run, methscan, step, *arguments, cwd=folder)[1] for step, arguments in steps.items()}
        run(sys.executable, "-c", OURS, *files)  # Compiles our kernels, which happens once per installation.
        output, process = timed(run, sys.executable, "-c", OURS, *files)
    reading, fitting, n_clones = map(float, output.split())
    peer = sum(theirs.values())
    rows = [{"tool": "MethSCAn", "step": step, "seconds": seconds} for step, seconds in theirs.items()]
    rows.append({"tool": "MethSCAn", "step": "all four (no clustering)", "seconds": peer})
    rows.append({"tool": "sparseclone", "step": "read_methylation", "seconds": reading})
    rows.append({"tool": "sparseclone", "step": f"epiclones ({n_clones:.0f} clones)", "seconds": fitting})
    for step, seconds in {"both": reading + fitting, "both, with Python's start and imports": process}.items():
        rows.append({"tool": "sparseclone", "step": step, "seconds": seconds, "times faster": peer / seconds})
    report("methscan", rows)


if __name__ == "__main__":
    main()
