"""Loops and branches that stay so in compiled code. Outside a trace they are plain Python."""

from micrograd_bp.control.branches import cond
from micrograd_bp.control.loops import scan, while_loop

__all__ = ["cond", "scan", "while_loop"]
