from ._tapestri import read_tapestri as read_tapestri
from .copy_number.read import read_copy_number as read_copy_number
from .methylation.read import read_methylation as read_methylation
from .published.epiclomal import read_bulk as read_bulk
from .published.epiclomal import read_epiclomal as read_epiclomal
from .published.epiclomal_writer import write_epiclomal as write_epiclomal
from .published.sbmclone import write_sbmclone as write_sbmclone
from .snv.read import read_snv as read_snv
