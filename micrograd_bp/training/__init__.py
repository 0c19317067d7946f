"""The training loop."""

from micrograd_bp.training.history import History
from micrograd_bp.training.loop import fit

__all__ = ["History", "fit"]
