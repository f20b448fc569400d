from ._copy_number import read_copy_number as read_copy_number
from ._epiclomal import read_bulk as read_bulk
from ._epiclomal import read_epiclomal as read_epiclomal
from ._epiclomal_writer import write_epiclomal as write_epiclomal
from ._methylation import read_methylation as read_methylation
from ._sbmclone import write_sbmclone as write_sbmclone
from ._snv import read_snv as read_snv
