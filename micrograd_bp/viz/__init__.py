"""Pictures of graphs and networks."""

from micrograd_bp.viz.figure import Figure
from micrograd_bp.viz.graph import draw

__all__ = ["Figure", "draw"]
