import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import sparseclone as spc

VARIANTS = """CHR,POS,REF,ALT,REGION,NAME,FREQ,x,y
1,100,C,G,NRAS,NRAS p.G13R,0.0,4:2:1,0:0:3
13,200,X,XAAT,FLT3,FLT3-ITD,0.25,0:9,7:0
"""


def write(folder, variants=VARIANTS, regions="1_NRAS,6,0\n13_FLT3_2,9,7\n", separator=",", newline="\n"):
    for name, text in (("variants", variants), ("regions", regions)):
        (folder / f"s_{name}.csv").write_text(text.replace(",", separator), newline=newline)
    return folder / "s"


@pytest.mark.parametrize(("separator", "newline"), [(",", "\n"), ("\t", "\r\n"), (";", "\n")])
@pytest.mark.parametrize("ending", ["", "_variants.csv", "_regions.csv"])
def test_both_tables(tmp_path, separator, newline, ending):
    path = f"{write(tmp_path, separator=separator, newline=newline)}{ending}"
    snv, cn = spc.io.read_snv(path, format="compass"), spc.io.read_copy_number(path, format="compass")
    assert snv.to_df("alt").to_dict("list") == {"1:100:C:G": [2, 0], "13:200:X:XAAT": [9, 0]}
    assert snv.layers["total"].toarray().tolist() == [[6, 9], [0, 7]]
    assert snv.var[["gene", "change"]].to_numpy().tolist() == [["NRAS", "G13R"], ["FLT3", "ITD"]]
    assert cn.to_df("counts").to_dict("index") == {"x": {"NRAS": 6, "FLT3_2": 9}, "y": {"NRAS": 0, "FLT3_2": 7}}
    assert (list(cn.var["chrom"]), list(cn.var["amplicon"])) == (["1", "13"], [True, True])


def test_most_columns_are_optional(tmp_path):
    path = write(tmp_path, "CHR,REGION,0,1\n1,r,4:2,1:0\n1,r,0:1,1:1\n", "6,1\n2,3\n")
    assert spc.io.read_snv(path, format="compass").layers["alt"].toarray().tolist() == [[2, 1], [0, 1]]
    assert spc.io.read_copy_number(path, format="compass").layers["counts"].tolist() == [[6, 2], [1, 3]]


def test_errors(tmp_path):
    path = write(tmp_path, VARIANTS.replace("7:0", "7"), "1_NRAS,6,0,3\n")
    with pytest.raises(ValueError, match="line 3: '7' is not like 12:5"):
        spc.io.read_snv(path, format="compass")
    with pytest.raises(ValueError, match=r"it has 3 cells, but s_variants.csv has 2"):
        spc.io.read_copy_number(path, format="compass")


def test_a_fusion_with_borrowed_reference_reads_marks_its_carriers(tmp_path):
    rng, carrier = np.random.default_rng(0), np.arange(200) < 80
    ordinary, fusion = rng.poisson(40, 200), rng.poisson(30, 200) * carrier
    header = "NAME," + ",".join(f"c{cell}" for cell in range(200))
    row = "BCR ABL1," + ",".join(f"{ref}:{alt}" for ref, alt in zip(ordinary, fusion, strict=True))
    adata = spc.io.read_snv(write(tmp_path, f"{header}\n{row}\n"), format="compass")
    spc.tl.snv_clones(adata)
    assert adjusted_rand_score(carrier, adata.obs["snv_clone"].cat.codes) == 1
