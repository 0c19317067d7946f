"""Pictures of graphs and networks."""

from micrograd_bp.viz.figure import Figure
from micrograd_bp.viz.graph import draw
from micrograd_bp.viz.network import draw_network
from micrograd_bp.viz.plots import plot_boundary
from micrograd_bp.viz.replay import replay

__all__ = ["Figure", "draw", "draw_network", "plot_boundary", "replay"]
