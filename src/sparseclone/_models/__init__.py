"""Numerical models. They see arrays only, and import neither anndata nor matplotlib."""
