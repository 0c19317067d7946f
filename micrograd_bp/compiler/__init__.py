"""Trace → IR → passes → schedule → LLVM text → callable. See docs/compiler.md."""

from micrograd_bp.compiler.ir import TraceError
from micrograd_bp.compiler.transforms import jit, vmap

__all__ = ["TraceError", "jit", "vmap"]
