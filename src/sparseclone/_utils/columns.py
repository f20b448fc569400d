"""The names of the columns that hold genomic coordinates."""

CHROM = "chrom"
POS = "pos"
START = "start"
END = "end"

#: The headings under which tables of intervals give each column.
INTERVAL_HEADINGS = {
    CHROM: ("chrom", "chr", "chromosome", "seqnames", "seqname", "contig"),
    START: ("start", "chromstart"),
    END: ("end", "chromend", "stop"),
    "name": ("name", "region", "region_id", "id"),
}
