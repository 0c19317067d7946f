"""One snapshot of what a function can reach shows both mutation and staleness."""

from micrograd_bp.compiler.tracing.surroundings.bulk import identities
from micrograd_bp.compiler.tracing.surroundings.purity import (
    leaving_unchanged,
    repeatable,
    trace_purely,
)
from micrograd_bp.compiler.tracing.surroundings.snapshot import Snapshot
from micrograd_bp.compiler.tracing.surroundings.undo import Undo
from micrograd_bp.compiler.tracing.surroundings.variants import Variants, variants_of

__all__ = [
    "Snapshot",
    "Undo",
    "Variants",
    "identities",
    "leaving_unchanged",
    "repeatable",
    "trace_purely",
    "variants_of",
]
