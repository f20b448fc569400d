"""tl.joint_clones on ten leukaemias, beside recorded runs of COMPASS, whose results have no pinned address.

The folder `compass/` holds COMPASS's output for each sample, and a README.md whose table has its CPU seconds.
"""

import time

import pandas as pd
from fits import JOINT, KEY, SNV, compile_kernels, fit
from inputs import unpinned
from scores import ari
from tables import Amount, Row, Table

import sparseclone as spc

SAMPLES = [f"AML-{number}" for number in ("09", 19, 41, 59, 79, 81, 89, 99, 101, 117)]


def recorded_seconds(sample):
    lines = unpinned("compass/README.md").read_text(encoding="utf-8").splitlines()
    header, *rows = ([cell.strip() for cell in line.split("|")] for line in lines if line.startswith("|"))
    return Amount(pd.DataFrame(rows, columns=header).set_index("sample").loc[f"{sample}-001", "CPU seconds"])


def compass_labels(sample):
    """Return each cell's node, and its genotype, which nodes may share. COMPASS's doublets have neither."""
    cells, nodes = (
        pd.read_csv(unpinned(f"compass/{sample}-001_{name}.tsv"), sep="\t", index_col=0)
        for name in ("cellAssignments", "nodes_genotypes")
    )
    node = ("Node " + cells["node"].astype(str)).where(cells["doublet"] == "no")
    return node.to_numpy(), node.map(nodes.astype(str).agg(" ".join, axis=1)).to_numpy()


def measure(seed, sample):
    (nodes, genotypes), mdata = compass_labels(sample), spc.datasets.aml(sample)
    compile_kernels()
    start = time.process_time()
    obs = fit(JOINT, mdata)
    return {
        "Our CPU seconds": Amount(time.process_time() - start),
        "COMPASS's recorded CPU seconds": recorded_seconds(sample),
        "Our clones": obs[KEY].nunique(),
        "COMPASS's nodes": pd.Series(nodes).nunique(),
        "ARI between them": ari(nodes, obs[KEY][mdata["snv"].obs_names]),
        "ARI of SNVs alone": ari(genotypes, fit(SNV, spc.datasets.aml(sample)["snv"])[KEY]),
    }


TABLES = [
    Table(
        "compass", {name: Row(measure, name) for name in SAMPLES}, seeds=0, heading="Sample", timed=True, unpinned=True
    )
]
