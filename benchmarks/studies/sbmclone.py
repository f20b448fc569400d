"""tl.snv_clones followed by tl.sbm, beside SBMClone's nested fit from a cold start. The peer takes minutes."""

from functools import cache

import peers
from clock import race, seconds, timed
from fits import compile_kernels
from inputs import SPARSE_SNVS, donors, ov2295_snv, published
from scores import ari
from tables import Row, Table

import sparseclone as spc


def ours(adata):
    spc.tl.snv_clones(adata)
    spc.tl.sbm(adata)


@cache
def warm_up():
    compile_kernels()
    ours(small := spc.datasets.simulate_snv(n_cells=100, n_variants=100, p=0.1))
    peers.sbmclone(small, 1)


def measure(seed, source):
    warm_up()
    spent = seconds(ours, adata := source(seed))
    blocks, theirs = timed(peers.sbmclone, adata, seed)
    scores = {"`tl.sbm` ARI": adata.obs["sbm"], "SBMClone ARI": blocks}
    return race(spent, "SBMClone", theirs) | {name: ari(adata.obs["label"], found) for name, found in scores.items()}


QUICK = {
    "Two SNV clones, p = 0.0014": SPARSE_SNVS["Two clones, p = 0.0014"],
    "Eight SNV clones, p = 0.003": SPARSE_SNVS["Tree of eight clones, p = 0.003"],
    "SNV clones of breast S0": published(spc.datasets.breast_s0),
    "SNV clones of OV2295, 4% of reads": ov2295_snv(0.04, "clade"),
}
SLOW = {
    **{name: SPARSE_SNVS[name] for name in ("Two clones, p = 0.002", "Tree of eight clones, p = 0.01")},
    "OV2295": ov2295_snv(),
    "OV2295, 10% of reads": ov2295_snv(0.1, "clade"),
    "Four pooled donors": donors,
}
TABLES = [
    Table(
        name,
        {title: Row(measure, source) for title, source in sources.items()},
        seeds=1,
        timed=True,
        contest=("`tl.sbm` ARI", "SBMClone ARI"),
    )
    for name, sources in {"speed_sbmclone": QUICK, "speed_sbmclone_slow": SLOW}.items()
]
