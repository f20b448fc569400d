"""Copy number in an AnnData."""
