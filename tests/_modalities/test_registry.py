import subprocess
import sys

import pytest

import sparseclone as spc
from sparseclone._modalities.registry import KINDS, adapter_for, adapter_of


@pytest.mark.parametrize("kind", KINDS)
def test_layers_lead_to_a_complete_adapter(kind):
    adata = spc.datasets.simulate_joint(n_cells=20)[kind]
    assert adapter_of(adata) is adapter_for(kind)
    assert adapter_for(kind)(adata).kind == kind


def test_one_kind_loads_no_other_adapter():
    code = "import sys, sparseclone as spc; spc.tl.snv_clones, spc.pp.qc_metrics; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith("sparseclone") and name.endswith(".adapter")] == [
        "sparseclone._modalities.snv.adapter"
    ]
