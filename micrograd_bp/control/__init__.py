"""Loops and branches that stay so in compiled code. Outside a trace they are plain Python."""

from micrograd_bp.control.branches import cond
from micrograd_bp.control.loops import scan, while_loop
from micrograd_bp.control.plain.hooks import callee

__all__ = ["callee", "cond", "scan", "while_loop"]
