import pandas as pd

from sparseclone._genome.site_lists import listed


def test_swapped_bases_match_but_other_alleles_do_not():
    var = pd.DataFrame({"chrom": "1", "pos": [5, 6, 7], "ref": "A", "alt": "G"}, ["x", "y", "z"])
    assert listed(var, ["chr1:5:G:A", "1:6:AT:A", "1:7:A:C"]).tolist() == [True, False, False]
