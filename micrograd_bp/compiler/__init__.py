"""`tracing` → `ir` → `codegen` → `runtime`. See docs/compiler.md."""

from micrograd_bp.compiler.transforms import jit, vmap
from micrograd_bp.engine.refusals import TraceError

__all__ = ["TraceError", "jit", "vmap"]
