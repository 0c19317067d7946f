"""SciPy on Values. It has no hook for these, so the rewrite of the user's function calls ours."""
