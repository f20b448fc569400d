"""The methods of the Epiclomal paper (de Souza et al. 2020)."""
