from ._joint import simulate_joint as simulate_joint
from ._methylation import simulate_methylation as simulate_methylation
from ._published import aml as aml
from ._published import breast_s0 as breast_s0
from ._published import ov2295 as ov2295
from ._published import smallwood2014 as smallwood2014
from ._snv import simulate_snv as simulate_snv
