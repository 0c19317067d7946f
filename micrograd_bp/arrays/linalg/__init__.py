"""Linear algebra: LAPACK computes each factorisation, and a rule in NumPy's terms derives it."""
