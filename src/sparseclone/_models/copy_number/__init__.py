"""Copy number: bins become segments, whose noise is learned, and clones shift a few of them."""
