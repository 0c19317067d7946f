"""NumPy on Values: each function is known to be right, or refused. Also nested arguments."""

from micrograd_bp.arrays import protocols
from micrograd_bp.arrays.conversion import as_floats
from micrograd_bp.arrays.value_array import as_array

protocols.teach_numpy_about_values()

__all__ = ["as_array", "as_floats"]
