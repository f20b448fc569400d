"""The SNV likelihood: each variant is carried by one pattern of clones, and belief propagation averages over which."""
