"""Large arrays in a trace: NumPy's functions become loops, with no object for each element."""
