"""Random tier 1 specs, compared with NumPy on each backend. For a long run: python -m <this package>."""
