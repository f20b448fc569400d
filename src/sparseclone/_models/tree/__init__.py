"""The tree of given clones."""
